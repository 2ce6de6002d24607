//! The CPUs that this process is bound to, and what sysfs says is near them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::thread::{CpuSet, Pid, sched_getaffinity};

use super::general::{BindingQuery, HWLOC_QUERY};
use super::{Ranks, Value};
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Core,
    NumaNode,
    Socket,
}

#[derive(Clone, Debug)]
pub struct Binding {
    cpus: BTreeSet<u32>,
    cpu_folder: PathBuf,
}

impl Binding {
    pub fn current() -> Result<Self> {
        let threads = match HWLOC_QUERY.read()? {
            BindingQuery::Thread => vec![None],
            BindingQuery::Process => {
                numbered(Path::new("/proc/self/task"), "").map(|(id, _)| Pid::from_raw(id as i32)).collect()
            }
        };
        let sets: Vec<CpuSet> = threads.into_iter().filter_map(|thread| sched_getaffinity(thread).ok()).collect();
        let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| sets.iter().any(|set| set.is_set(cpu)));
        Ok(Self { cpus: cpus.map(|cpu| cpu as u32).collect(), cpu_folder: "/sys/devices/system/cpu".into() })
    }

    /// Whether some bound CPU is local to a PCI device, given its sysfs folder, such as
    /// `/sys/class/infiniband/mlx5_0/device`. `None` when sysfs does not say.
    pub fn is_near(&self, device: &Path) -> Option<bool> {
        let text = fs::read_to_string(device.join("local_cpulist")).ok()?;
        let local = Ranks::parse(text.trim())?;
        Some(self.cpus.iter().any(|&cpu| local.contains(cpu)))
    }

    /// The parts that hold a bound CPU, counted from zero and socket by socket, as hwloc's logical indexes are.
    pub fn numbers(&self, part: Part) -> BTreeSet<u32> {
        let places: Vec<_> =
            numbered(&self.cpu_folder, "cpu").filter_map(|(cpu, folder)| Some((cpu, place(&folder, part)?))).collect();
        let all: BTreeSet<_> = places.iter().map(|(_, place)| place).collect();
        let bound = places.iter().filter(|(cpu, _)| self.cpus.contains(cpu));
        bound.map(|(_, place)| all.range::<&(u32, u32), _>(..place).count() as u32).collect()
    }
}

/// Names the part that holds a CPU by the first CPU of its socket and its own first CPU.
fn place(cpu: &Path, part: Part) -> Option<(u32, u32)> {
    let first_cpu = |list: PathBuf| fs::read_to_string(list).ok()?.split([',', '-', '\n']).next()?.parse().ok();
    let socket: u32 = first_cpu(cpu.join("topology/core_siblings_list"))?;
    let own = match part {
        Part::Socket => socket,
        Part::Core => first_cpu(cpu.join("topology/thread_siblings_list"))?,
        // A kernel without NUMA support lists no node.
        Part::NumaNode => match numbered(cpu, "node").next() {
            Some((_, node)) => first_cpu(node.join("cpulist"))?,
            None => return Some((0, 0)),
        },
    };
    // A NUMA node may span sockets, and is then counted with the first of them.
    Some((socket.min(own), own))
}

/// The entries of a folder whose names are the prefix and a number.
fn numbered(folder: &Path, prefix: &'static str) -> impl Iterator<Item = (u32, PathBuf)> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(move |entry| Some((entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?, entry.path())))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two sockets whose CPU numbers alternate, each with two cores of two threads, and one NUMA node.
    fn bound_to(cpus: &[u32], root: &Path) -> Binding {
        for cpu in 0..8 {
            let socket = if cpu % 2 == 0 { "0,2,4,6\n" } else { "1,3,5,7\n" };
            let core = format!("{},{}\n", cpu % 4, cpu % 4 + 4);
            let node = format!("node{}/cpulist", cpu % 2);
            let files =
                [("topology/core_siblings_list", socket), ("topology/thread_siblings_list", &core), (&node, socket)];
            for (name, text) in files {
                let path = root.join(format!("cpu{cpu}/{name}"));
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            }
        }
        Binding { cpus: cpus.iter().copied().collect(), cpu_folder: root.into() }
    }

    #[test]
    fn parts_are_counted_socket_by_socket() {
        let root = tempfile::tempdir().unwrap();
        let binding = bound_to(&[1, 5], root.path());
        assert_eq!(binding.numbers(Part::Core), [2].into());
        assert_eq!(binding.numbers(Part::Socket), [1].into());
        assert_eq!(binding.numbers(Part::NumaNode), [1].into());
        assert_eq!(bound_to(&[2, 3], root.path()).numbers(Part::Core), [1, 3].into());
    }

    #[test]
    fn a_device_is_near_when_it_shares_a_cpu() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(bound_to(&[2], root.path()).is_near(root.path()), None);
        fs::write(root.path().join("local_cpulist"), "0-3\n").unwrap();
        assert_eq!(bound_to(&[2], root.path()).is_near(root.path()), Some(true));
        assert_eq!(bound_to(&[4, 5], root.path()).is_near(root.path()), Some(false));
    }
}
