//! How many bytes a port takes inside a work request. Verbs has no query for this limit: a driver refuses a queue
//! pair that asks for too much, or grants it less.

use std::io;

use crate::ports::Port;
use crate::verbs::{CompChannel, CompletionQueue, QpInitAttr, QueuePair, Receives};

/// The largest that the driver grants, up to `most`, to a queue pair with `capacity` work requests.
pub(crate) fn probe(port: &Port, capacity: usize, most: usize) -> io::Result<usize> {
    let cq = CompletionQueue::new(&CompChannel::new(&port.device)?, 1)?;
    let receives = Receives::Own(1);
    let create = |inline| {
        let init_attr = QpInitAttr { qp_port: port.qp_port, send_cq: &cq, recv_cq: &cq, receives, capacity, inline };
        QueuePair::reliable(&init_attr, 0).map(|pair| pair.inline)
    };
    let mut sizes = [most, 828, 512, 220, 128, 92, 64, 28].into_iter().filter(|&inline| inline <= most);
    sizes.find_map(|inline| create(inline).ok()).map_or_else(|| create(0), Ok)
}
