//! Random vector, indexed and strided transfers between scattered runs of a plot and contiguous local memory.

use std::ops::Range;

use fastrand::Rng;
use gasnet_core::Span;
use gasnet_core::event::{Attempt, Category};
use gasnet_core::object::Target;
use gasnet_core::transport::Manner;
use gasnet_core::vis::{Loops, Memvec, Shape, Side};

use crate::actor::{Actor, Pending};
use crate::plot::noise;
use crate::scenario::{length, pick};
use crate::transfers::SCRIBBLE;

#[derive(Clone, Copy)]
enum Form {
    Vector,
    Indexed,
    Strided,
}

/// Runs of one length, at equal distances within a range of a plot.
#[derive(Clone, Copy)]
struct Comb {
    form: Form,
    start: usize,
    element: usize,
    stride: usize,
    count: usize,
}

impl Comb {
    fn new(random: &mut Rng, range: &Range<usize>) -> Self {
        let stride = length(random, range.len().max(1)).max(range.len() / 300).max(1);
        let form = pick(random, [Form::Vector, Form::Indexed, Form::Strided]);
        Self { form, start: range.start, element: random.usize(1..=stride), stride, count: range.len() / stride }
    }

    fn runs(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.count).map(move |index| self.start + index * self.stride).map(move |start| start..start + self.element)
    }

    /// The lists last only for the call, as a client's may.
    fn with_shape<T>(self, plot: Span, local: Span, is_put: bool, call: impl FnOnce(&Shape<'_>) -> T) -> T {
        fn order<T>(is_put: bool, remote: T, local: T) -> (T, T) {
            if is_put { (remote, local) } else { (local, remote) }
        }
        let starts: Vec<_> = self.runs().map(|run| plot.address() + run.start).collect();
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
                let (to, from) = order(is_put, plot.address() + self.start, local.address());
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

impl Actor<'_> {
    pub fn put_scattered(&mut self, index: usize, range: Range<usize>, manner: Manner) -> Attempt<Pending> {
        let (caller, comb, plot) = (self.caller, Comb::new(&mut self.random, &range), &mut self.plots[index]);
        let data = noise(&mut self.random, comb.count * comb.element);
        let (source, target, memory) =
            (plot.local(&mut self.random, data.len()), Target::primary(plot.rank), plot.memory);
        source.write(data);
        let release = self.random_release();
        let completion = self.start(Category::PUT, |operation| {
            // SAFETY: the plot keeps both sides for this operation.
            comb.with_shape(memory, source, true, |shape| unsafe {
                caller.put_scattered(operation, target, manner, shape, release)
            })
        })?;
        self.scribble_when_free(source, completion, release);
        for (run, bytes) in comb.runs().zip(data.chunks(comb.element)) {
            self.plots[index].model[run].copy_from_slice(bytes);
        }
        Ok(Pending { completion, range, fetched: None })
    }

    pub fn get_scattered(&mut self, index: usize, range: Range<usize>, manner: Manner) -> Attempt<Pending> {
        let (caller, comb, plot) = (self.caller, Comb::new(&mut self.random, &range), &mut self.plots[index]);
        let expected = comb.runs().map(|run| &plot.model[run]).collect::<Vec<_>>().concat();
        let destination = plot.local(&mut self.random, expected.len());
        let (target, memory) = (Target::primary(plot.rank), plot.memory);
        destination.fill(SCRIBBLE);
        let completion = self.start(Category::GET, |operation| {
            // SAFETY: the plot keeps both sides for this operation.
            comb.with_shape(memory, destination, false, |shape| unsafe {
                caller.get_scattered(operation, target, manner, shape)
            })
        })?;
        Ok(Pending { completion, range, fetched: Some((destination, expected)) })
    }
}
