//! Put, get and fill inside messages. They reach any address of the peer, but only while it polls.

use super::Remote;
use crate::conduit::SharedMemory;
use crate::event::{Attempt, Category, Operation, Pledge};
use crate::transport::{Delivery, Kind};
use crate::{Caller, Span};

impl<S: SharedMemory> Caller<S> {
    /// The source is free on return.
    pub fn put_packed(&self, operation: &'static Operation, mut to: Remote, source: Span) -> Attempt {
        for (offset, part) in source.parts(self.job.max_medium) {
            let mut draft = self.service(to.target.peer, to.manner, 2, part.len())?;
            part.read_into(draft.payload());
            draft.send(
                Kind::Put,
                &[operation.pledge(to.target.peer, Category::PUT).into_word(), to.address + offset],
                part.len(),
            );
            to.manner = to.manner.patient();
        }
        Ok(())
    }

    pub(crate) fn on_put(&self, delivery: &Delivery<'_>) {
        let [pledge, address] = delivery.words();
        // SAFETY: the sender's client named this memory as the destination.
        unsafe { Span::at(address, delivery.payload.len()) }.write(delivery.payload);
        self.reply_done(delivery.source, pledge);
    }

    pub(super) fn fill_packed(&self, operation: &'static Operation, to: Remote, byte: u8, len: usize) -> Attempt {
        let draft = self.service(to.target.peer, to.manner, 4, 0)?;
        draft.send(
            Kind::Fill,
            &[operation.pledge(to.target.peer, Category::PUT).into_word(), to.address, len, byte.into()],
            0,
        );
        Ok(())
    }

    pub(crate) fn on_fill(&self, delivery: &Delivery<'_>) {
        let [pledge, address, len, byte] = delivery.words();
        // SAFETY: the sender checked that the range is within this rank's segment.
        unsafe { Span::at(address, len) }.fill(byte as u8);
        self.reply_done(delivery.source, pledge);
    }

    pub fn get_packed(&self, operation: &'static Operation, mut from: Remote, destination: Span) -> Attempt {
        for (offset, part) in destination.parts(self.job.max_medium) {
            let draft = self.service(from.target.peer, from.manner, 4, 0)?;
            let pledge = operation.pledge(from.target.peer, Category::GET).into_word();
            draft.send(Kind::Get, &[pledge, part.address(), from.address + offset, part.len()], 0);
            from.manner = from.manner.patient();
        }
        Ok(())
    }

    pub(crate) fn on_get(&self, delivery: &Delivery<'_>) {
        let [pledge, destination, address, len] = delivery.words();
        // SAFETY: the sender's client named this memory as the source.
        self.reply_service(delivery.source, Kind::GetReply, &[pledge, destination], unsafe { Span::at(address, len) });
    }
}

pub(crate) fn on_get_reply(delivery: &Delivery<'_>) {
    let [pledge, destination] = delivery.words();
    // SAFETY: the peer returns, once, the pledge and the destination that `get_packed` sent.
    unsafe {
        Span::at(destination, delivery.payload.len()).write(delivery.payload);
        Pledge::from_word(pledge).fulfil();
    }
}
