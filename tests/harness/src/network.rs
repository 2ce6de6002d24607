//! The ways to connect the ranks of a test job.

use std::path::Path;

use crate::{Install, Job};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Network {
    Smp,
    /// libfabric's tcp provider on loopback, with shared memory off.
    Ofi,
    /// Pairs of ranks share memory, and tcp joins the pairs.
    OfiMixed,
    /// The TCP conduit on loopback, with shared memory off.
    Udp,
    /// Pairs of ranks share memory, and the TCP conduit joins the pairs.
    UdpMixed,
    /// Soft RoCE with shared memory off. Only for [`run_in_guest`](crate::run_in_guest).
    Ibv,
    /// Pairs of ranks share memory, and soft RoCE joins the pairs. Only for the guest.
    IbvMixed,
}

impl Network {
    /// Those that most tests run on. They need no guest.
    pub const ON_HOST: [Self; 3] = [Self::Smp, Self::Ofi, Self::OfiMixed];

    pub fn conduit(self) -> &'static str {
        match self {
            Self::Smp => "smp",
            Self::Ofi | Self::OfiMixed => "ofi",
            Self::Udp | Self::UdpMixed => "udp",
            Self::Ibv | Self::IbvMixed => "ibv",
        }
    }

    pub fn environment(self) -> Vec<(&'static str, &'static str)> {
        let mut variables = match self {
            Self::Smp => vec![],
            Self::Ofi | Self::Udp | Self::Ibv => vec![("GASNET_SUPERNODE_MAXSIZE", "1")],
            Self::OfiMixed | Self::UdpMixed | Self::IbvMixed => vec![("GASNET_SUPERNODE_MAXSIZE", "2")],
        };
        if self.conduit() == "ofi" {
            variables.extend([("FI_PROVIDER", "tcp"), ("FI_TCP_IFACE", "lo")]);
        }
        variables
    }

    /// The installed launcher, with this network's environment and no arguments yet.
    pub fn launcher(self, install: &Install) -> Job {
        Job::new(install.bin(&format!("gasnetrun_{}", self.conduit()))).envs(self.environment())
    }

    pub fn job(self, install: &Install, ranks: u32, program: &Path) -> Job {
        self.launcher(install).arg("-n").arg(ranks.to_string()).arg(program)
    }
}
