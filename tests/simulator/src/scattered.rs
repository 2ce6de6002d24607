//! Random vector, indexed and strided transfers between scattered runs of an extent and contiguous local memory.

use std::ops::Range;

use fastrand::Rng;
use gasnet_core::completion::Category;
use gasnet_core::memory::Span;
use gasnet_core::progress::{CallResult, SendFlags};
use gasnet_core::protocol::vis::{Loops, Memvec, Shape, Side};
use gasnet_core::topology::Target;

use crate::memory_model::random_bytes;
use crate::program::{Pending, ThreadProgram};
use crate::scenario::{length, pick};
use crate::transfers::POISON;

#[derive(Clone, Copy)]
enum Form {
    Vector,
    Indexed,
    Strided,
}

/// Runs of one length, at equal distances within a range of an extent.
#[derive(Clone, Copy)]
struct EvenRuns {
    form: Form,
    start: usize,
    element: usize,
    stride: usize,
    count: usize,
}

impl EvenRuns {
    fn new(random: &mut Rng, range: &Range<usize>) -> Self {
        let stride = length(random, range.len().max(1)).max(range.len() / 300).max(1);
        let form = pick(random, [Form::Vector, Form::Indexed, Form::Strided]);
        Self { form, start: range.start, element: random.usize(1..=stride), stride, count: range.len() / stride }
    }

    fn runs(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.count).map(move |index| self.start + index * self.stride).map(move |start| start..start + self.element)
    }

    /// The lists last only for the call, as a client's may.
    fn with_shape<T>(self, extent: Span, local: Span, is_put: bool, call: impl FnOnce(&Shape<'_>) -> T) -> T {
        fn order<T>(is_put: bool, remote: T, local: T) -> (T, T) {
            if is_put { (remote, local) } else { (local, remote) }
        }
        let starts: Vec<_> = self.runs().map(|run| extent.address() + run.start).collect();
        let runs: Vec<_> = starts.iter().map(|&start| Memvec { start, len: self.element }).collect();
        let (local_start, local_run) = ([local.address()], [Memvec { start: local.address(), len: local.len() }]);
        let (mut loops, remote) = (Loops::default(), if is_put { Side::Destination } else { Side::Source });
        let shape = match self.form {
            Form::Vector => {
                let (to, from) = order(is_put, &runs[..], &local_run);
                Shape::vector(remote, to, from)
            }
            Form::Indexed => {
                let (to, from) = order(is_put, (&starts[..], self.element), (&local_start, local.len()));
                Shape::indexed(remote, to, from)
            }
            Form::Strided => {
                let (to, from) = order(is_put, extent.address() + self.start, local.address());
                let (to_stride, from_stride) = order(is_put, self.stride as isize, self.element as isize);
                Shape::strided(
                    &mut loops,
                    remote,
                    to,
                    from,
                    self.element,
                    [(self.count, to_stride, from_stride)].into_iter(),
                )
            }
        };
        call(&shape.expect("the sides are equally long"))
    }
}

impl ThreadProgram<'_> {
    pub fn put_scattered(&mut self, index: usize, range: Range<usize>, flags: SendFlags) -> CallResult<Pending> {
        let (client, layout, extent) = (self.client, EvenRuns::new(&mut self.random, &range), &mut self.extents[index]);
        let data = random_bytes(&mut self.random, layout.count * layout.element);
        let (source, target, memory) =
            (extent.local(&mut self.random, data.len()), Target::primary(extent.rank), extent.memory);
        source.write(data);
        let local = self.random_local_completion();
        let handle = self.start(Category::PUT, |completion| {
            // SAFETY: the extent keeps both sides for this operation.
            layout.with_shape(memory, source, true, |shape| unsafe {
                client.job.vis.put(&client.cx, completion, target, flags, shape, local)
            })
        })?;
        self.poison_when_free(source, &handle, local);
        for (run, bytes) in layout.runs().zip(data.chunks(layout.element)) {
            self.extents[index].model[run].copy_from_slice(bytes);
        }
        Ok(Pending { handle, range, fetched: None })
    }

    pub fn get_scattered(&mut self, index: usize, range: Range<usize>, flags: SendFlags) -> CallResult<Pending> {
        let (client, layout, extent) = (self.client, EvenRuns::new(&mut self.random, &range), &mut self.extents[index]);
        let expected = layout.runs().map(|run| &extent.model[run]).collect::<Vec<_>>().concat();
        let destination = extent.local(&mut self.random, expected.len());
        let (target, memory) = (Target::primary(extent.rank), extent.memory);
        destination.fill(POISON);
        let handle = self.start(Category::GET, |completion| {
            // SAFETY: the extent keeps both sides for this operation.
            layout.with_shape(memory, destination, false, |shape| unsafe {
                client.job.vis.get(&client.cx, completion, target, flags, shape)
            })
        })?;
        Ok(Pending { handle, range, fetched: Some((destination, expected)) })
    }
}
