//! The settings of the TCP conduit.

use gasnet_base::Result;
use gasnet_base::settings::{Bounded, given};

pub use crate::subnet::Subnet;

gasnet_base::settings! {
    title: "TCP (the udp conduit)";
    without_effect: [
        RECVDEPTH, REQUESTTIMEOUT_BACKOFF, REQUESTTIMEOUT_INITIAL, REQUESTTIMEOUT_MAX, SENDDEPTH, SOCKETBUFFER_INITIAL,
        SOCKETBUFFER_MAX,
    ];
    WORKERIP: Option<Subnet> = "", "The subnet for traffic between ranks. `AMUDP_WORKERIP` and `WORKERIP` also set it.";
    UDP_CONNECT_TIMEOUT: Bounded<1, 86400> = "30", "Seconds for the exchange that tests the network at start-up.";
}

/// The subnet that the user chose, with the assignment that chose it.
pub(crate) fn worker_subnet() -> Result<Option<(Subnet, String)>> {
    let mut variables = [WORKERIP.info.name, "AMUDP_WORKERIP", "WORKERIP"].into_iter();
    let Some((variable, text)) = variables.find_map(|name| Some((name, given(name)?))) else { return Ok(None) };
    Ok(WORKERIP.parse(variable, &text)?.map(|subnet| (subnet, format!("{variable}={text}"))))
}
