//! How much memory this process may use, and how much memory and disk is left.

use std::{
    fs,
    path::{Path, PathBuf},
};

use rustix::process::{Resource, getrlimit};
use wharfie_model::status::Room;

const GROUPS: &str = "/sys/fs/cgroup";

/// The least of the machine's memory, its control groups' limits and its limit on address space.
pub fn memory() -> usize {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    // Code, stacks and reservations take address space too.
    let addressable = getrlimit(Resource::As).current.map(|bytes| bytes / 2);
    let limits = [group_limit(Path::new(GROUPS), &groups), addressable];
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

/// What is left of the machine's memory, or of a control group's if that is less. Only Linux tells.
pub fn free_memory() -> Option<Room> {
    let free = figure(Path::new("/proc/meminfo"), "MemAvailable:")? << 10;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let rooms = limited_groups(Path::new(GROUPS), &groups).filter_map(Group::room);
    rooms.chain([Room { free, total: installed() }]).min_by_key(|room| room.free)
}

/// The bytes of memory that this process holds. Only Linux tells.
pub fn resident() -> Option<u64> {
    figure(Path::new("/proc/self/status"), "VmRSS:").map(|kibibytes| kibibytes << 10)
}

/// What is left of the file system that holds `path`, for a user who is not root.
pub fn disk(path: &Path) -> Option<Room> {
    let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
    let [free, total] = [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
    Some(Room { free, total })
}

/// The number that follows `name` in one of the kernel's lists of figures.
fn figure(file: &Path, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// A control group with a limit on memory.
struct Group {
    folder: PathBuf,
    limit: u64,
    /// The file that says what it uses, and the figure for the files' pages that it would give up first.
    usage: (&'static str, &'static str),
}

impl Group {
    fn room(self) -> Option<Room> {
        let used = figure(&self.folder.join(self.usage.0), "")?;
        let cached = figure(&self.folder.join("memory.stat"), self.usage.1).unwrap_or(0);
        Some(Room { free: self.limit.saturating_sub(used.saturating_sub(cached)), total: self.limit })
    }
}

/// Those that have a limit, of the groups that `groups` lists and of their parents.
fn limited_groups(root: &Path, groups: &str) -> impl Iterator<Item = Group> {
    let with_parents = move |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file, usage) = match controllers {
            "" => (root.to_owned(), "memory.max", ("memory.current", "inactive_file ")),
            "memory" => {
                (root.join("memory"), "memory.limit_in_bytes", ("memory.usage_in_bytes", "total_inactive_file "))
            }
            _ => return None,
        };
        let read = |folder: PathBuf| Some(Group { limit: figure(&folder.join(file), "")?, folder, usage });
        Some(Vec::from_iter(Path::new(group.trim_start_matches('/')).ancestors().filter_map(|it| read(mount.join(it)))))
    };
    groups.lines().filter_map(with_parents).flatten()
}

fn group_limit(root: &Path, groups: &str) -> Option<u64> {
    limited_groups(root, groups).map(|group| group.limit).min()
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

    #[test]
    fn cached_files_count_as_free_in_a_group() {
        let root = tempfile::tempdir().unwrap();
        let files = [("max", "4096\n"), ("current", "4000\n"), ("stat", "active_file 7\ninactive_file 1000\n")];
        files.iter().for_each(|(name, text)| fs::write(root.path().join(format!("memory.{name}")), text).unwrap());
        let rooms = Vec::from_iter(limited_groups(root.path(), "0::/\n").filter_map(Group::room));
        assert_eq!(rooms, [Room { free: 1096, total: 4096 }]);
    }
}
