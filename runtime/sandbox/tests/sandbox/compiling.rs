//! Compiling, refusing and caching.

use std::{fs, time::Duration};

use wharfie_model::manifest::Manifest;
use wharfie_sandbox::{CompileError, Sandbox};

use crate::rig::{LIMITS, MIB, Rig, assert_done, digest, guest, settings};

#[tokio::test]
async fn a_rejection_names_its_cause_and_leaves_nothing_in_the_cache() {
    let rig = Rig::new();
    let importing = |import: &str| guest("").replacen("(component", &format!("(component (import {import})"), 1);
    for (wat, cause) in [
        ("(module)".into(), "core WebAssembly module"),
        (guest("(i32.add)"), "not valid"),
        (r#"(component (instance $i) (export "a:b/c" (instance $i)))"#.into(), r#"it exports "a:b/c""#),
        (importing(r#""acme:mail/send" (instance (export "send" (func)))"#), "acme:mail/send"),
        (importing(r#""wharfie:worker/job@0.1.0" (instance (export "future" (func)))"#), "`future`"),
        (guest("").replace(r#""snooze" u64"#, r#""snooze" u32"#), "does not match"),
        (guest("").replace("$table 0 funcref", "$table 9000000 funcref"), "too large for a sandbox"),
    ] {
        let error = rig.compile(&wat).await.err();
        assert!(matches!(&error, Some(CompileError::Rejected(text)) if text.contains(cause)), "{cause}: {error:?}");
        assert!(rig.cached_files().is_empty());
    }
}

#[tokio::test]
async fn a_missing_compiler_is_not_the_uploads_fault() {
    let cache = tempfile::tempdir().unwrap();
    let mut settings = settings(cache.path(), 64 * MIB);
    settings.compiler.program = cache.path().join("absent");
    let rig = Rig { sandbox: Sandbox::start(settings).unwrap(), cache };
    assert!(matches!(rig.compile(&guest("")).await, Err(CompileError::Failed(_))));
    assert!(rig.cached_files().is_empty());
}

#[tokio::test]
async fn a_restart_keeps_this_engines_code_and_removes_any_others() {
    let rig = Rig::new();
    rig.program("").await;
    let kept = rig.cached_files();
    fs::write(rig.cache.path().join("ab.0123456789abcdef.cwasm"), "old").unwrap();
    fs::write(rig.cache.path().join("half.compiling"), "").unwrap();

    let rig = Rig { sandbox: Sandbox::start(settings(rig.cache.path(), 64 * MIB)).unwrap(), cache: rig.cache };
    assert_eq!(rig.cached_files(), kept);
    let program = rig.sandbox.load(&digest(&guest(""))).await.unwrap();
    assert_done(rig.start(&rig.sandbox.share(), &program, LIMITS).outcome().await);
    assert!(rig.sandbox.load("ab").await.is_none());
}

#[tokio::test]
async fn damaged_code_is_never_loaded_and_compiling_repairs_it() {
    let rig = Rig::new();
    rig.program("").await;
    let file = rig.cached_files().remove(0);
    let whole = fs::read(&file).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 4] ^= 1;
    for damaged in [&flipped[..], &whole[..whole.len() / 2], &[]] {
        fs::write(&file, damaged).unwrap();
        assert!(rig.sandbox.load(&digest(&guest(""))).await.is_none());
    }
    rig.program("").await;
    assert!(rig.sandbox.load(&digest(&guest(""))).await.is_some());
}

#[tokio::test]
async fn a_program_too_large_for_its_limit_is_told_both_sizes() {
    let program = Rig::new().program("").await;
    let with_memory = |size| Manifest::parse(&format!("name = 'a'\nlimits.memory = '{size}'"), None).unwrap();
    assert_eq!(program.check_fits(&with_memory("128 KiB")), Ok(()));
    let error = program.check_fits(&with_memory("64 KiB")).unwrap_err().to_string();
    assert!(error.contains("128 KiB") && error.contains("64 KiB"), "{error}");
}

#[tokio::test]
async fn only_code_that_is_unused_and_old_is_pruned() {
    let rig = Rig::new();
    let (used, unused) = (guest(""), guest("nop"));
    rig.compile(&used).await.unwrap();
    rig.compile(&unused).await.unwrap();
    rig.sandbox.prune([digest(&used)].into(), Duration::from_secs(3600)).await.unwrap();
    assert_eq!(rig.cached_files().len(), 2);
    rig.sandbox.prune([digest(&used)].into(), Duration::ZERO).await.unwrap();
    assert_eq!(rig.cached_files().len(), 1);
    assert!(rig.sandbox.load(&digest(&used)).await.is_some());
}
