//! Random puts, gets and fills.

use gasnet_core::completion::Category;
use gasnet_core::memory::Span;
use gasnet_core::progress::{CallResult, SendFlags};
use gasnet_core::protocol::rma::{self, LocalCompletion, Remote};
use gasnet_core::topology::Target;
use std::ops::Range;

use crate::memory_model::random_bytes;
use crate::program::{Handle, Pending, ThreadProgram};
use crate::scenario::pick;

/// Written over a source as soon as it is free, and over a destination before its get.
pub const POISON: u8 = 0xEE;

impl ThreadProgram<'_> {
    fn remote(&self, index: usize, range: &Range<usize>, flags: SendFlags) -> Remote {
        let extent = &self.extents[index];
        Remote { target: Target::primary(extent.rank), address: extent.memory.address() + range.start, flags }
    }

    pub fn random_local_completion(&mut self) -> LocalCompletion {
        pick(
            &mut self.random,
            [LocalCompletion::OnReturn, LocalCompletion::WithSource, LocalCompletion::WithCompletion],
        )
    }

    pub fn poison_when_free(&self, source: Span, handle: &Handle, local: LocalCompletion) {
        match (local, handle) {
            (LocalCompletion::WithCompletion, _) => return,
            (LocalCompletion::OnReturn, _) | (_, Handle::Done) => {}
            (LocalCompletion::WithSource, Handle::Event(event)) => self.wait_until(|| event.is_done(Category::SOURCE)),
            (LocalCompletion::WithSource, _) => self.wait_until(|| self.client.implicit.is_done(Category::SOURCE)),
        }
        source.fill(POISON);
    }

    pub fn put(&mut self, index: usize, range: Range<usize>, flags: SendFlags) -> CallResult<Pending> {
        let (client, to) = (self.client, self.remote(index, &range, flags));
        let (data, source) =
            (random_bytes(&mut self.random, range.len()), self.extents[index].local(&mut self.random, range.len()));
        source.write(data);
        let local = self.random_local_completion();
        // SAFETY: the extent keeps both sides for this operation.
        let handle =
            self.start(Category::PUT, |completion| unsafe { rma::put(&client.cx, completion, to, source, local) })?;
        self.poison_when_free(source, &handle, local);
        self.extents[index].model[range.clone()].copy_from_slice(data);
        Ok(Pending { handle, range, fetched: None })
    }

    pub fn get(&mut self, index: usize, range: Range<usize>, flags: SendFlags) -> CallResult<Pending> {
        let (client, from) = (self.client, self.remote(index, &range, flags));
        let destination = self.extents[index].local(&mut self.random, range.len());
        destination.fill(POISON);
        // SAFETY: the extent keeps both sides for this operation.
        let handle =
            self.start(Category::GET, |completion| unsafe { rma::get(&client.cx, completion, from, destination) })?;
        let fetched = Some((destination, self.extents[index].model[range.clone()].to_vec()));
        Ok(Pending { handle, range, fetched })
    }

    /// Starts a put or a get that has an event, and waits for nothing.
    pub fn start_transfer(&mut self, index: usize, len: usize) {
        let range = self.extents[index].range(&mut self.random);
        let range = range.start..range.end.min(range.start + len);
        let (client, remote) = (self.client, self.remote(index, &range, SendFlags::REQUEST));
        let (random, extent) = (&mut self.random, &mut self.extents[index]);
        let (local, is_put) = (extent.local(random, range.len()), random.bool());
        let data = random_bytes(random, range.len());
        local.write(data);
        // SAFETY: the extent keeps both sides for this operation.
        let event = client.explicit(|completion| unsafe {
            match is_put {
                true => rma::put(&client.cx, completion, remote, local, LocalCompletion::WithCompletion),
                false => rma::get(&client.cx, completion, remote, local),
            }
        });
        let event = event.expect("a blocking transfer starts");
        if is_put {
            extent.model[range.clone()].copy_from_slice(data);
        }
        let fetched = (!is_put).then(|| (local, extent.model[range.clone()].to_vec()));
        self.pending[index] = Some(Pending { handle: Handle::Event(event), range, fetched });
    }

    pub fn fill(&mut self, index: usize, range: Range<usize>, flags: SendFlags) -> CallResult<Pending> {
        let (client, to, byte) = (self.client, self.remote(index, &range, flags), self.random.u8(..));
        // SAFETY: the extent keeps the range for this operation.
        let handle = self
            .start(Category::PUT, |completion| unsafe { rma::fill(&client.cx, completion, to, byte, range.len()) })?;
        self.extents[index].model[range.clone()].fill(byte);
        Ok(Pending { handle, range, fetched: None })
    }
}
