//! A thread's random active messages.

use std::ops::Range;

use gasnet_core::conduit::Class;
use gasnet_core::event::{Attempt, Category};
use gasnet_core::transport::{Kind, Manner};

use crate::actor::{Actor, Completion, Pending};
use crate::letters::{Letter, has_arrived};
use crate::plot::span_of;
use crate::scenario::{length, pick};
use crate::transfers::SCRIBBLE;

impl Actor<'_> {
    pub fn send_letter(&mut self, index: usize, range: Range<usize>, manner: Manner) -> Attempt<Pending> {
        let (caller, random, plot) = (self.caller, &mut self.random, &mut self.plots[index]);
        let (me, kinds) = (caller.job.topology.rank, [Kind::Short, Kind::Medium, Kind::Long, Kind::Long]);
        let reply = random.bool().then(|| {
            let (kind, place) = (pick(random, kinds), plot.buffer.part(0, length(random, plot.buffer.len())));
            Letter::write(random, caller, [plot.rank, me], Class::Reply, kind, place).file(None)
        });
        let (kind, place) = (pick(random, kinds), plot.memory.part(range.start, range.len()));
        let request = Letter::write(random, caller, [me, plot.rank], Class::Request, kind, place);
        let request = request.file(reply);

        if reply.is_some_and(|reply| reply.kind == Kind::Long) {
            // The plot's buffer is the reply's destination.
            request.send(caller, manner, span_of(request.payload), None)?;
        } else {
            let source = plot.local(random, request.payload.len());
            source.write(request.payload);
            if random.bool() {
                request.send(caller, manner, source, None)?;
            } else {
                let work = |operation| request.send(caller, manner, source, Some(operation));
                let completion = self.start(Category::MESSAGE, work)?;
                self.wait_for(completion);
            }
            source.fill(SCRIBBLE);
        }
        if kind == Kind::Long {
            self.plots[index].model[range.clone()].copy_from_slice(request.payload);
        }
        if reply.is_some() {
            // Its handler looks at the payload again after it has replied.
            self.wait_until(|| has_arrived(request.number));
        }
        Ok(Pending { completion: Completion::Letter(reply.unwrap_or(request).number), range, fetched: None })
    }

    /// Enough Mediums to open a lane, fill a ring or use up the credits.
    pub fn burst(&mut self, index: usize) {
        let (caller, random, plot) = (self.caller, &mut self.random, &self.plots[index]);
        let (me, place) = (caller.job.topology.rank, plot.memory.part(0, length(random, plot.memory.len())));
        let is_near = caller.job.topology.neighbor(plot.rank).is_some();
        let mut sent = Vec::new();
        // Under load the floods do that, and each of these would wait behind them.
        let most = if self.world.scenario.load.is_some() {
            3
        } else if is_near {
            80
        } else {
            8
        };
        for _ in 0..random.usize(..most) {
            let reply = Letter::write(random, caller, [plot.rank, me], Class::Reply, Kind::Medium, place).file(None);
            let request = Letter::write(random, caller, [me, plot.rank], Class::Request, Kind::Medium, place);
            let request = request.file(Some(reply));
            request.send(caller, Manner::REQUEST, span_of(request.payload), None).expect("a patient request is sent");
            sent.extend([request.number, reply.number]);
        }
        for number in sent {
            self.wait_until(|| has_arrived(number));
            self.world.count_check();
        }
    }
}
