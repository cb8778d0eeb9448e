//! What a rollout's candidate may change in the manifest.

use super::Manifest;

impl Manifest {
    /// Says why this cannot run beside `active`, if so. It may differ only in what one run has to itself.
    pub fn check_can_run_beside(&self, active: &Self) -> Result<(), String> {
        // Spelled out, so that a new field must be judged.
        let Self {
            queues,
            bridged_queues,
            input_schemas,
            connections,
            bridges,
            connector,
            hooks,
            schedules,
            name: _,
            has_implicit_queue: _,
            limits: _,
            asked: _,
            allowed_queues: _,
            readable_secrets: _,
            config: _,
            upstreams: _,
            folders: _,
            recording: _,
        } = self;
        if connector.is_some() || active.connector.is_some() {
            return Err("a connector's cursors belong to one version at a time; deploy it without a rollout".into());
        }
        let shared = [
            ("[queues]", *queues == active.queues && *input_schemas == active.input_schemas),
            ("[hooks]", *hooks == active.hooks),
            ("[schedules]", *schedules == active.schedules),
            ("[connections]", *connections == active.connections),
            ("[bridges]", *bridged_queues == active.bridged_queues && bridges.say_the_same_as(&active.bridges)),
            ("upstreams that take consent", self.consent_upstreams().eq(active.consent_upstreams())),
        ];
        let Some((part, _)) = shared.iter().find(|(_, is_same)| !is_same) else { return Ok(()) };
        Err(format!(
            "the manifest differs from the active version's in its {part}, which both versions would share; \
             deploy that change by itself first, or deploy without a rollout"
        ))
    }
}
