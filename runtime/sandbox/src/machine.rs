//! How much memory this process may use.

use std::{fs, path::Path};

use rustix::process::{Resource, getrlimit};

/// The least of the machine's memory, its control groups' limits and its limit on address space.
pub fn memory() -> usize {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    // Code, stacks and reservations take address space too.
    let addressable = getrlimit(Resource::As).current.map(|bytes| bytes / 2);
    let limits = [group_limit(Path::new("/sys/fs/cgroup"), &groups), addressable];
    usize::try_from(limits.into_iter().flatten().fold(installed(), u64::min)).unwrap_or(usize::MAX)
}

#[cfg(target_os = "linux")]
fn installed() -> u64 {
    let info = rustix::system::sysinfo();
    (info.totalram as u64).saturating_mul(info.mem_unit.into())
}

/// Other systems are for development, and any such machine has this much.
#[cfg(not(target_os = "linux"))]
fn installed() -> u64 {
    8 << 30
}

/// The tightest limit on the groups that `groups` lists, or on any of their parents.
fn group_limit(root: &Path, groups: &str) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(mount.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_groups_limit_binds_its_children() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("pods/one")).unwrap();
        fs::write(root.path().join("pods/one/memory.max"), "max\n").unwrap();
        assert_eq!(group_limit(root.path(), "1:cpu:/\n0::/pods/one\n"), None);
        fs::write(root.path().join("pods/memory.max"), "4096\n").unwrap();
        assert_eq!(group_limit(root.path(), "1:cpu:/\n0::/pods/one\n"), Some(4096));
    }
}
