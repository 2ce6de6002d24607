//! A thread's random active messages.

use gasnet_core::completion::Category;
use gasnet_core::conduit::Class;
use gasnet_core::progress::{CallResult, SendFlags};
use gasnet_core::protocol::am::AmCategory;
use std::ops::Range;

use crate::memory_model::span_of;
use crate::message_model::{MessageRecord, has_arrived};
use crate::program::{Handle, Pending, ThreadProgram};
use crate::scenario::{length, pick};
use crate::transfers::POISON;

impl ThreadProgram<'_> {
    pub fn send_message(&mut self, index: usize, range: Range<usize>, flags: SendFlags) -> CallResult<Pending> {
        let (client, random, extent) = (self.client, &mut self.random, &mut self.extents[index]);
        let (me, categories) = (
            client.job.engine.topology.rank,
            [AmCategory::Short, AmCategory::Medium, AmCategory::Long, AmCategory::Long],
        );
        let reply = random.bool().then(|| {
            let (category, place) =
                (pick(random, categories), extent.buffer.part(0, length(random, extent.buffer.len())));
            MessageRecord::new(random, client.job, [extent.rank, me], Class::Reply, category, place).record(None)
        });
        let (category, place) = (pick(random, categories), extent.memory.part(range.start, range.len()));
        let request = MessageRecord::new(random, client.job, [me, extent.rank], Class::Request, category, place);
        let request = request.record(reply);

        if reply.is_some_and(|reply| reply.category == AmCategory::Long) {
            // The extent's buffer is the reply's destination.
            request.send(client.job, &client.cx, flags, span_of(request.payload), None)?;
        } else {
            let source = extent.local(random, request.payload.len());
            source.write(request.payload);
            if random.bool() {
                request.send(client.job, &client.cx, flags, source, None)?;
            } else {
                let work = |completion: &_| request.send(client.job, &client.cx, flags, source, Some(completion));
                let handle = self.start(Category::MESSAGE, work)?;
                self.wait_for(handle);
            }
            source.fill(POISON);
        }
        if category == AmCategory::Long {
            self.extents[index].model[range.clone()].copy_from_slice(request.payload);
        }
        if reply.is_some() {
            // Its handler looks at the payload again after it has replied.
            self.wait_until(|| has_arrived(request.number));
        }
        Ok(Pending { handle: Handle::Message(reply.unwrap_or(request).number), range, fetched: None })
    }

    /// Enough Mediums to open a lane, fill a ring or use up the credits.
    pub fn burst(&mut self, index: usize) {
        let (client, random, extent) = (self.client, &mut self.random, &self.extents[index]);
        let (me, place) = (client.job.engine.topology.rank, extent.memory.part(0, length(random, extent.memory.len())));
        let is_near = client.job.engine.topology.neighbor(extent.rank).is_some();
        let mut sent = Vec::new();
        // Under load the floods do that, and each of these would wait behind them.
        let most = if self.simulation.scenario.load.is_some() {
            3
        } else if is_near {
            80
        } else {
            8
        };
        for _ in 0..random.usize(..most) {
            let reply =
                MessageRecord::new(random, client.job, [extent.rank, me], Class::Reply, AmCategory::Medium, place)
                    .record(None);
            let request =
                MessageRecord::new(random, client.job, [me, extent.rank], Class::Request, AmCategory::Medium, place);
            let request = request.record(Some(reply));
            request
                .send(client.job, &client.cx, SendFlags::REQUEST, span_of(request.payload), None)
                .expect("a blocking request is sent");
            sent.extend([request.number, reply.number]);
        }
        for number in sent {
            self.wait_until(|| has_arrived(number));
            self.simulation.count_check();
        }
    }
}
