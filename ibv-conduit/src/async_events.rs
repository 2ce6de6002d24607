//! What an adapter reports outside of completions. A rank that only receives learns of a failure in no other way.

use gasnet_base::{Error, Result, warn};

use crate::ports::Port;
use crate::verbs::sys::*;

/// Takes all events of the ports' adapters, and fails at one that nothing recovers from.
pub(crate) fn check(ports: &[Port]) -> Result<()> {
    for device in ports.iter().map(|port| &port.device) {
        while let Some(event) = device.next_async_event() {
            let broken = match event.kind {
                IBV_EVENT_DEVICE_FATAL => "the adapter has failed (IBV_EVENT_DEVICE_FATAL)",
                IBV_EVENT_CQ_ERR => "a completion queue has failed (IBV_EVENT_CQ_ERR)",
                IBV_EVENT_SRQ_ERR => "a shared receive queue has failed (IBV_EVENT_SRQ_ERR)",
                IBV_EVENT_QP_FATAL => "a queue pair has failed (IBV_EVENT_QP_FATAL)",
                IBV_EVENT_PORT_ERR | IBV_EVENT_LID_CHANGE => {
                    let name = format!("{}:{}", device.name, event.port);
                    let change = if event.kind == IBV_EVENT_PORT_ERR { "has gone down" } else { "has a new LID" };
                    if ports.iter().any(|port| port.name == name) {
                        warn!("the port {name} {change}; unless that is undone soon, traffic through it ends the job");
                    }
                    continue;
                }
                // Of a refused request, its sender has the better report. The rest are harmless.
                _ => continue,
            };
            return Err(Error::failed(format!(
                "ibv_get_async_event on {}: {broken}; look for the driver's message in dmesg",
                device.name
            )));
        }
    }
    Ok(())
}
