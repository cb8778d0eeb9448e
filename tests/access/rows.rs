//! What each route in the OpenAPI file asks of a token, and a request that gets past that.

/// A row for each route, in an order in which all of them can be carried out. Its columns:
///
/// 1. The route, and any query.
/// 2. Who may call it: actions, `any`, `operator`, or `open` if a Wharfie token makes no difference.
/// 3. What stands for its first parameter, and for `$` in its body. The others are `zebra`, which is
///    the name of a worker and of one of each of its things. `job`, `dead`, `done`, `lease`, `task`,
///    `blob` and `rollout` are made anew for the row.
/// 4. What a token of another namespace, or one limited to other names, comes to: `hidden` (refused),
///    `own` (the former makes its own thing; the latter is refused), `by-id` (the former is refused; for
///    the latter the id is the key) or `blank` (neither learns anything).
/// 5. The status that the right token gets.
/// 6. The body.
pub const ROWS: &str = r#"
GET /healthz | open | - | - | 200
GET /readyz | open | - | - | 200
GET /oauth/callback | open | - | - | 400
GET /blobs/{id} | open | blob | - | 400
PUT /blobs/{id} | open | blob | - | 400
POST /hooks/{worker}/{hook} | open | zebra | - | 404
PUT /hooks/{worker}/{hook} | open | zebra | - | 404
GET /records365/notifications | open | - | - | 404
POST /records365/notifications | open | - | - | 404
GET /conductor/api/health | open | - | - | 200
GET /conductor/api/version | open | - | - | 200
POST /conductor/api/token | open | - | - | 401 | {"keySecret": "wrong"}

GET /v1/caller | any | - | blank | 200
GET /v1/nodes | operator | - | hidden | 200
GET /v1/bridges | operator | - | hidden | 200
GET /v1/sign-in-failures | operator | - | hidden | 200
GET /v1/usage | read | - | blank | 200
GET /v1/usage/all | operator | - | hidden | 200
GET /v1/activity | read | - | blank | 200
GET /v1/status | read | - | blank | 200
GET /metrics | read | - | blank | 200
GET /v1/backup | operator | - | hidden | 200
GET /v1/secrets-keys | operator | - | hidden | 200
POST /v1/secrets-keys/rotate | operator | - | hidden | 200
DELETE /v1/secrets-keys/{id} | operator | zebra | hidden | 404
GET /v1/audit | admin | - | blank | 200
GET /v1/tokens | admin | - | blank | 200
POST /v1/tokens | admin | - | own | 201 | {"name": "new", "actions": ["read"]}
DELETE /v1/tokens/{name} | admin | zebra-old | hidden | 204

GET /v1/workers | read | - | blank | 200
GET /v1/workers/{name} | read | zebra | hidden | 200
PUT /v1/workers/{name} | deploy | new | own | 201 | @hello
GET /v1/workers/{name}/rollout | read | rollout | hidden | 200
PATCH /v1/workers/{name}/rollout | deploy | rollout | hidden | 200 | {"share": 50}
DELETE /v1/workers/{name}/rollout | deploy | rollout | hidden | 200
POST /v1/workers/{name}/rollout/promote | deploy | rollout | hidden | 200
POST /v1/workers/{name}/rollback?to=1 | deploy | zebra | hidden | 200
GET /v1/workers/{name}/config | read | zebra | hidden | 200
PUT /v1/workers/{name}/config/{key} | deploy | zebra | hidden | 200 | 2
DELETE /v1/workers/{name}/config/{key} | deploy | zebra | hidden | 200
GET /v1/workers/{name}/upstreams | read | zebra | hidden | 200
PUT /v1/workers/{name}/upstreams/{upstream} | deploy | zebra | hidden | 200 | {"url": "https://other.invalid"}
DELETE /v1/workers/{name}/upstreams/{upstream} | deploy | zebra | hidden | 200
GET /v1/workers/{name}/hooks | read | zebra | hidden | 200
GET /v1/workers/{name}/hooks/{hook}/events | read | zebra | hidden | 200
PUT /v1/workers/{name}/state/{key} | admin | zebra | hidden | 204 | 1
GET /v1/workers/{name}/state | read | zebra | hidden | 200
GET /v1/workers/{name}/state/{key} | read | zebra | hidden | 200
DELETE /v1/workers/{name}/state/{key} | admin | zebra | hidden | 204
GET /v1/schedules | read | - | blank | 200
POST /v1/workers/{name}/schedules/{schedule}/run | enqueue | zebra | hidden | 202

GET /v1/queues | read | - | blank | 200
GET /v1/queues/{queue} | read | zebra | hidden | 200
PUT /v1/queues/{queue} | deploy | spare | own | 200 | {}
PATCH /v1/queues/{queue} | deploy | zebra | hidden | 200 | {}
POST /v1/queues/{queue}/pause | admin | zebra | hidden | 200
POST /v1/queues/{queue}/jobs | enqueue | zebra | hidden | 202 | {}
POST /v1/queues/{queue}/jobs/batch | enqueue | zebra | hidden | 202 | [{"payload": 1}]
POST /v1/queues/{queue}/purge | admin | zebra | hidden | 200
POST /v1/queues/{queue}/resume | admin | zebra | hidden | 200
DELETE /v1/queues/{queue} | deploy | zebra-idle | hidden | 200

POST /v1/queues/{queue}/leases | consume | zebra-out | hidden | 200
POST /v1/leases/{token}/extend?duration=1h | consume | lease | hidden | 200
POST /v1/leases/{token}/release?delay=1h | consume | lease | hidden | 204
POST /v1/leases/{token}/fail | consume | lease | hidden | 204 | {"error": "zebra", "fatal": true}
POST /v1/leases/{token}/complete | consume | lease | hidden | 204

GET /v1/jobs | read | - | blank | 200
GET /v1/jobs/errors | read | - | blank | 200
GET /v1/logs | read | - | blank | 200
GET /v1/jobs/{id} | read | job | hidden | 200
GET /v1/jobs/{id}/payload | read | job | hidden | 200
GET /v1/jobs/{id}/result | read | done | hidden | 200
GET /v1/jobs/{id}/steps | read | job | hidden | 200
GET /v1/jobs/{id}/steps/{number}/children | read | job | hidden | 404
GET /v1/jobs/{id}/recording | admin | dead | hidden | 409
POST /v1/jobs/{id}/signals/{name} | enqueue | job | hidden | 202 | 1
POST /v1/jobs/{id}/move | deploy | job | hidden | 409
POST /v1/jobs/{id}/cancel | admin | job | hidden | 200
DELETE /v1/jobs/{id} | admin | done | hidden | 204

POST /v1/blobs | enqueue consume | - | blank | 201 | bytes
POST /v1/blobs/uploads | enqueue consume | - | blank | 201
GET /v1/blobs/{id} | read consume | blob | by-id | 200
POST /v1/blobs/{id}/links | read consume | blob | by-id | 201
DELETE /v1/blobs/{id} | admin | blob | hidden | 204

GET /v1/secrets | read | - | blank | 200
PUT /v1/secrets/{name} | admin | spare | own | 204 | value
DELETE /v1/secrets/{name} | admin | zebra-idle | hidden | 204

GET /v1/connections | read | - | blank | 200
GET /v1/connections/{name} | read | zebra | hidden | 200
PUT /v1/connections/{name} | deploy | zebra | hidden | 200 | {"worker": "zebra"}
PATCH /v1/connections/{name} | deploy | zebra | hidden | 200 | {"config": {"zebra": 3}}
POST /v1/connections/{name}/disable | deploy | zebra | hidden | 200
POST /v1/connections/{name}/enable | deploy | zebra | hidden | 200
POST /v1/connections/{name}/authorize | deploy | zebra | hidden | 200
PUT /v1/connections/{name}/consent | deploy | zebra | hidden | 204 | refresh
DELETE /v1/connections/{name}/consent | deploy | zebra | hidden | 200
POST /v1/connections/{name}/sync | deploy | zebra | hidden | 409
POST /v1/connections/{name}/reset | deploy | zebra | hidden | 409
POST /v1/connections/{name}/backfill | deploy | zebra | hidden | 409
GET /v1/connections/{name}/report | deploy | zebra | hidden | 409
POST /v1/connections/{name}/dispose | admin | zebra | hidden | 409 | {"id": "a"}
DELETE /v1/connections/{name} | deploy | zebra | hidden | 204

GET /conductor/api/tasks/{id} | read consume | task | hidden | 200
POST /conductor/api/tasks/{id}/ack | read consume | task | hidden | 200
POST /conductor/api/tasks/{id}/log | consume | task | hidden | 200 | line
GET /conductor/api/tasks/{id}/log | read consume | task | hidden | 204
POST /conductor/api/tasks | consume | task | hidden | 200 | {"taskId": "$", "status": "COMPLETED"}
POST /conductor/api/tasks/update-v2 | consume | task | hidden | 204 | {"taskId": "$", "status": "COMPLETED"}
GET /conductor/api/tasks/poll/{type} | consume | zebra-ready | blank | 200
GET /conductor/api/tasks/poll/batch/{type} | consume | zebra-ready | blank | 200
GET /conductor/api/tasks/queue/size?taskType=zebra-out | read consume | zebra-out | blank | 200
GET /conductor/api/tasks/queue/sizes | read consume | - | blank | 200
GET /conductor/api/tasks/queue/all | read consume | - | blank | 200
GET /conductor/api/metadata/taskdefs | read consume | - | blank | 200
GET /conductor/api/metadata/taskdefs/{type} | read consume | zebra-out | hidden | 200
POST /conductor/api/metadata/taskdefs | deploy | - | own | 200 | [{"name": "a"}]
PUT /conductor/api/metadata/taskdefs | deploy | - | own | 200 | {"name": "b"}
DELETE /conductor/api/metadata/taskdefs/{type} | deploy | zebra-task | hidden | 200

POST /v1/jobs/{id}/retry | admin | dead | hidden | 200
POST /v1/jobs/retry?queue=zebra-out | admin | - | hidden | 200
POST /v1/jobs/cancel?queue=zebra-out | admin | - | hidden | 200
POST /v1/jobs/delete?queue=zebra-out | admin | - | hidden | 200
DELETE /v1/workers/{name}?force=true | deploy | zebra | hidden | 204

GET /v1/namespaces | operator | - | hidden | 200
GET /v1/namespaces/{name} | read | acme | hidden | 200
PUT /v1/namespaces/{name} | operator | acme | hidden | 200 | {}
PATCH /v1/namespaces/{name} | operator | acme | hidden | 200 | {"workers": 9}
POST /v1/namespaces/{name}/suspend | operator | acme | hidden | 200
POST /v1/namespaces/{name}/resume | operator | acme | hidden | 200
DELETE /v1/namespaces/{name} | operator | rival | hidden | 202
"#;
