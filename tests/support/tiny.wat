;; The least that passes for a worker. It traps on every job.
(component
  (core module $code
    (memory (export "memory") 1)
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) unreachable)
    (func (export "run") (param i32 i32 i32 i32) (result i32) unreachable))
  (core instance $core (instantiate $code))
  (type $body (record (field "content-type" string) (field "bytes" (list u8))))
  (type $continuation (record (field "delay" u64) (field "checkpoint" (list u8))))
  (type $outcome (variant
    (case "done" $body) (case "again" $continuation) (case "snooze" u64)
    (case "abandon" string) (case "retry" string) (case "fatal" string)))
  (func $run (param "queue" string) (param "payload" (list u8)) (result $outcome)
    (canon lift (core func $core "run") (memory (core memory $core "memory")) (realloc (core func $core "realloc"))))
  (instance $task
    (export "body" (type $body))
    (export "continuation" (type $continuation))
    (export "outcome" (type $outcome))
    (export "run" (func $run)))
  (export "wharfie:worker/task@0.1.0" (instance $task)))
