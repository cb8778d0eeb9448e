//! Which `{{secrets.NAME}}` may stand where in a job's variables. The engine fills them in.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use toml::Spanned;
use wharfie_model::{
    manifest::{Fault, Manifest},
    name::Name,
    placeholder, quoted,
};

/// By field, written with dots.
pub(super) type SecretsSection = BTreeMap<Spanned<String>, Vec<Spanned<Name>>>;

/// The secrets that each field, and all that lies inside it, may name.
#[derive(PartialEq)]
pub(crate) struct SecretFields(Vec<(Vec<String>, BTreeSet<Name>)>);

impl SecretFields {
    pub fn new(section: &SecretsSection, manifest: &Manifest) -> Result<Self, Fault> {
        let fields = section.iter().map(|(field, names)| {
            let path = Vec::from_iter(field.get_ref().split('.').map(str::to_owned));
            if path.iter().any(String::is_empty) {
                return Err(Fault::new("this names no field", field.span(), "write it like \"authentication.token\""));
            }
            if let Some(name) = names.iter().find(|name| !manifest.readable_secrets.contains(name.get_ref())) {
                let help = format!("the handler gets its value, so add under [allow]: secrets = [\"{name}\"]");
                return Err(Fault::new(format!("the worker may not read secret \"{name}\""), name.span(), help));
            }
            Ok((path, names.iter().map(|name| name.get_ref().clone()).collect()))
        });
        fields.collect::<Result<_, _>>().map(Self)
    }

    /// Refuses a placeholder that is not listed, and says whether `variables` have any.
    pub fn approve(&self, variables: &Value) -> Result<bool, String> {
        self.approve_at(variables, &mut Vec::new())
    }

    fn approve_at<'v>(&self, value: &'v Value, path: &mut Vec<&'v str>) -> Result<bool, String> {
        let mut has_any = false;
        match value {
            Value::String(text) => {
                for (_, name) in placeholder::find(text) {
                    self.check(path, name)?;
                    has_any = true;
                }
            }
            Value::Array(items) => {
                for item in items {
                    has_any |= self.approve_at(item, path)?;
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    if placeholder::find(key).next().is_some() {
                        return Err(format!("the key {} names a secret, which only a value may do", quoted(key)));
                    }
                    path.push(key);
                    has_any |= self.approve_at(field, path)?;
                    path.pop();
                }
            }
            _ => {}
        }
        Ok(has_any)
    }

    fn check(&self, path: &[&str], name: &str) -> Result<(), String> {
        let covers = |field: &[String]| path.get(..field.len()).is_some_and(|start| start == field);
        if self.0.iter().any(|(field, names)| covers(field) && names.contains(name)) {
            return Ok(());
        }
        let (field, name) = (quoted(&path.join(".")), quoted(name));
        Err(format!(
            "variable {field} names secret {name}, which the worker's manifest does not allow there; \
             if that is meant, add to the job type's section: secrets = {{ {field} = [{name}] }}"
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_allowed_in_its_own_field_and_below_only() {
        let fields = SecretFields(vec![(vec!["auth".into(), "keys".into()], ["A".parse().unwrap()].into())]);
        assert_eq!(fields.approve(&json!({"auth": {"keys": [{"x": "{{secrets.A}}"}]}, "z": 1})), Ok(true));
        assert_eq!(fields.approve(&json!({"file": "secrets.txt", "text": "{{name}}"})), Ok(false));
        for variables in [
            json!({"auth": {"keys": "{{secrets.A}}{{secrets.B}}"}}),
            json!({"auth": "{{secrets.A}}"}),
            json!({"auth.keys": "{{secrets.A}}"}),
            json!({"auth": {"keys": {"{{secrets.A}}": 1}}}),
        ] {
            assert!(fields.approve(&variables).is_err(), "{variables}");
        }
    }
}
