;; A task worker that runs STEPS and then answers `done`.
(component
  (import "wharfie:worker/state@0.1.0" (instance $state
    (type $cases (variant
      (case "denied" string) (case "invalid" string) (case "too-large" string) (case "other" string)))
    (export "error" (type $error (eq $cases)))
    (export "get" (func (param "key" string) (result (result (option (list u8)) (error $error)))))))
  (import "wasi:http/types@0.2.0" (instance $http
    (export "fields" (type $fields (sub resource)))
    (export "outgoing-request" (type $request (sub resource)))
    (export "[constructor]fields" (func (result (own $fields))))
    (export "[constructor]outgoing-request" (func (param "headers" (own $fields)) (result (own $request))))
    (export "[method]outgoing-request.set-authority"
      (func (param "self" (borrow $request)) (param "authority" (option string)) (result (result))))))

  (core module $heap
    (memory (export "memory") 2)
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024)))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))
  (core func $get (canon lower (func $state "get") (memory $memory) (realloc $realloc)))
  (core func $fields (canon lower (func $http "[constructor]fields")))
  (core func $request (canon lower (func $http "[constructor]outgoing-request")))
  (core func $authority (canon lower (func $http "[method]outgoing-request.set-authority") (memory $memory)))

  (core module $main
    (import "heap" "memory" (memory $first 2))
    (import "host" "get" (func $get (param i32 i32 i32)))
    (import "host" "fields" (func $fields (result i32)))
    (import "host" "request" (func $request (param i32) (result i32)))
    (import "host" "authority" (func $authority (param i32 i32 i32 i32) (result i32)))
    (memory $second 0)
    (table $table 0 funcref)
    ;; The answer is at 0: its case, then a content type at 8 and bytes at 16.
    (data (i32.const 8) "\40\00\00\00\0a\00\00\00")
    (data (i32.const 64) "text/plain")
    (func $grow-mib (param i32) (drop (memory.grow (i32.mul (local.get 0) (i32.const 16)))))
    (func $read-state (call $get (i32.const 64) (i32.const 4) (i32.const 128)))
    (func $run (export "run") (param i32 i32 i32 i32) (result i32)
      STEPS
      (i32.const 0)))
  (core instance $main (instantiate $main
    (with "heap" (instance $heap))
    (with "host" (instance
      (export "get" (func $get))
      (export "fields" (func $fields))
      (export "request" (func $request))
      (export "authority" (func $authority))))))

  (type $body (record (field "content-type" string) (field "bytes" (list u8))))
  (type $continuation (record (field "delay" u64) (field "checkpoint" (list u8))))
  (type $outcome (variant
    (case "done" $body) (case "again" $continuation) (case "snooze" u64)
    (case "abandon" string) (case "retry" string) (case "fatal" string)))
  (func $run (param "queue" string) (param "payload" (list u8)) (result $outcome)
    (canon lift (core func $main "run") (memory $memory) (realloc $realloc)))
  (instance $task
    (export "body" (type $body))
    (export "continuation" (type $continuation))
    (export "outcome" (type $outcome))
    (export "run" (func $run)))
  (export "wharfie:worker/task@0.1.0" (instance $task)))
