//! How much memory this process may use.

use std::fs;
use std::path::Path;

/// The most memory that the processes of this host, or of this job's cgroup, can hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryLimit {
    pub bytes: u64,
    /// For messages: "this host's memory", or the cgroup file.
    pub origin: String,
}

pub fn physical() -> u64 {
    let info = rustix::system::sysinfo();
    info.totalram as u64 * u64::from(info.mem_unit)
}

pub fn limit() -> MemoryLimit {
    let host = MemoryLimit { bytes: physical(), origin: "this host's memory".into() };
    own_cgroup_limit(&MEMORY).filter(|group| group.bytes < host.bytes).unwrap_or(host)
}

/// The bytes in huge pages of 2 MiB that the job's cgroup allows, if it has a limit. Touching more raises SIGBUS.
pub fn huge_page_limit() -> Option<u64> {
    let controller = Controller { name: "hugetlb", files: ["hugetlb.2MB.limit_in_bytes", "hugetlb.2MB.max"] };
    own_cgroup_limit(&controller).map(|limit| limit.bytes)
}

struct Controller {
    name: &'static str,
    /// Those that hold its limit, in versions 1 and 2 of cgroups.
    files: [&'static str; 2],
}

const MEMORY: Controller = Controller { name: "memory", files: ["memory.limit_in_bytes", "memory.max"] };

fn own_cgroup_limit(controller: &Controller) -> Option<MemoryLimit> {
    cgroup_limit(controller, &fs::read_to_string("/proc/thread-self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// The tightest limit on the process's cgroup or an ancestor.
fn cgroup_limit(Controller { name, files }: &Controller, groups: &str, root: &Path) -> Option<MemoryLimit> {
    let places = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let group = Path::new(group.trim_start_matches('/'));
        match controllers {
            "" => Some((root.to_owned(), group, files[1])),
            _ if controllers.split(',').any(|listed| listed == *name) => Some((root.join(name), group, files[0])),
            _ => None,
        }
    });
    places
        .flat_map(|(mount, group, name)| group.ancestors().map(move |group| mount.join(group).join(name)))
        .filter_map(|file| {
            let bytes = fs::read_to_string(&file).ok()?.trim().parse().ok()?;
            Some(MemoryLimit { bytes, origin: format!("the cgroup limit in {}", file.display()) })
        })
        .min_by_key(|limit| limit.bytes)
}

/// Made in place, since a client's stack may be smaller than the array.
pub fn boxed_array<T: Default, const N: usize>() -> Box<[T; N]> {
    let elements: Box<[T]> = (0..N).map(|_| T::default()).collect();
    elements.try_into().ok().expect("there are N elements")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_ancestor_bounds_a_cgroup() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("job/memory.max", "4096\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/old/memory.limit_in_bytes", "8192\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let bytes = |groups| cgroup_limit(&MEMORY, groups, root.path()).map(|limit| limit.bytes);
        assert_eq!(bytes("0::/job/step\n"), Some(4096));
        assert_eq!(bytes("5:cpu,memory:/old\n1:name=systemd:/job\n"), Some(8192));
        assert_eq!(bytes("0::/elsewhere\n"), None);
    }
}
