//! Random puts, gets and fills.

use std::ops::Range;

use gasnet_core::Span;
use gasnet_core::event::{Attempt, Category};
use gasnet_core::object::Target;
use gasnet_core::rma::{Release, Remote};
use gasnet_core::transport::Manner;

use crate::actor::{Actor, Completion, Pending};
use crate::plot::noise;
use crate::scenario::pick;

/// Written over a source as soon as it is free, and over a destination before its get.
pub const SCRIBBLE: u8 = 0xEE;

impl Actor<'_> {
    fn remote(&self, index: usize, range: &Range<usize>, manner: Manner) -> Remote {
        let plot = &self.plots[index];
        Remote { target: Target::primary(plot.rank), address: plot.memory.address() + range.start, manner }
    }

    pub fn random_release(&mut self) -> Release {
        pick(&mut self.random, [Release::OnReturn, Release::WithSource, Release::WithCompletion])
    }

    pub fn scribble_when_free(&self, source: Span, completion: Completion, release: Release) {
        match (release, completion) {
            (Release::WithCompletion, _) => return,
            (Release::OnReturn, _) => {}
            (Release::WithSource, Completion::Event(event)) => self.caller.wait(event.leaf(Category::SOURCE)),
            (Release::WithSource, _) => self.caller.wait_implicit(Category::SOURCE),
        }
        source.fill(SCRIBBLE);
    }

    pub fn put(&mut self, index: usize, range: Range<usize>, manner: Manner) -> Attempt<Pending> {
        let (caller, to) = (self.caller, self.remote(index, &range, manner));
        let (data, source) =
            (noise(&mut self.random, range.len()), self.plots[index].local(&mut self.random, range.len()));
        source.write(data);
        let release = self.random_release();
        let completion = self.start(Category::PUT, |operation| caller.put(operation, to, source, release))?;
        self.scribble_when_free(source, completion, release);
        self.plots[index].model[range.clone()].copy_from_slice(data);
        Ok(Pending { completion, range, fetched: None })
    }

    pub fn get(&mut self, index: usize, range: Range<usize>, manner: Manner) -> Attempt<Pending> {
        let (caller, from) = (self.caller, self.remote(index, &range, manner));
        let destination = self.plots[index].local(&mut self.random, range.len());
        destination.fill(SCRIBBLE);
        let completion = self.start(Category::GET, |operation| caller.get(operation, from, destination))?;
        let fetched = Some((destination, self.plots[index].model[range.clone()].to_vec()));
        Ok(Pending { completion, range, fetched })
    }

    /// Starts a put or a get that has an event, and waits for nothing.
    pub fn start_transfer(&mut self, index: usize, len: usize) {
        let range = self.plots[index].range(&mut self.random);
        let range = range.start..range.end.min(range.start + len);
        let (caller, remote) = (self.caller, self.remote(index, &range, Manner::REQUEST));
        let (random, plot) = (&mut self.random, &mut self.plots[index]);
        let (local, is_put) = (plot.local(random, range.len()), random.bool());
        let data = noise(random, range.len());
        local.write(data);
        let event = caller.explicit(|operation| match is_put {
            true => caller.put(operation, remote, local, Release::WithCompletion),
            false => caller.get(operation, remote, local),
        });
        if is_put {
            plot.model[range.clone()].copy_from_slice(data);
        }
        let fetched = (!is_put).then(|| (local, plot.model[range.clone()].to_vec()));
        self.pending[index] = Some(Pending { completion: Completion::Event(event), range, fetched });
    }

    pub fn fill(&mut self, index: usize, range: Range<usize>, manner: Manner) -> Attempt<Pending> {
        let (caller, to, byte) = (self.caller, self.remote(index, &range, manner), self.random.u8(..));
        let completion = self.start(Category::PUT, |operation| caller.fill(operation, to, byte, range.len()))?;
        self.plots[index].model[range.clone()].fill(byte);
        Ok(Pending { completion, range, fetched: None })
    }
}
