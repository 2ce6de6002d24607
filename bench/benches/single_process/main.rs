//! Costs that one process can measure alone.

mod job;

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use gasnet_core::protocol::arithmetic::{DataType, Operator};
use gasnet_core::protocol::atomic::AtomicOp;
use gasnet_core::protocol::vis::{Loops, Memvec, Shape, ShapeError, Side};

const PUT: Side = Side::Destination;
const PIECES: usize = 1024;

/// Each iteration checks, folds and copies, as a call does.
fn non_contiguous_copies(criterion: &mut Criterion) {
    let (mut destination, source) = (vec![0u8; 8 << 20], vec![1u8; 8 << 20]);
    let (to, from) = (destination.as_mut_ptr() as usize, source.as_ptr() as usize);
    // SAFETY: every shape below lies within the two arrays.
    let copy = |shape: Result<Shape<'_>, ShapeError>| unsafe { shape.unwrap().copy(0, 0) };
    let strided = |element, levels: &[_]| {
        copy(Shape::strided(&mut Loops::default(), PUT, to, from, element, black_box(levels).iter().copied()))
    };

    let mut group = criterion.benchmark_group("copy");
    group.throughput(Throughput::Elements(PIECES as u64));
    for element in [4, 8, 24, 256] {
        let name = |form| BenchmarkId::new(form, element);
        let levels = [(PIECES, 8 * element as isize, element as isize)];
        group.bench_function(name("strided"), |bencher| bencher.iter(|| strided(element, &levels)));
        let starts: Vec<_> = (0..PIECES).map(|index| to + 8 * element * index).collect();
        group.bench_function(name("indexed"), |bencher| {
            bencher.iter(|| copy(Shape::indexed(PUT, (&starts, element), (&[from], PIECES * element))));
        });
        let runs = |first: usize, stride: usize| {
            (0..PIECES).map(move |at| Memvec { start: first + stride * at, len: element })
        };
        let (tos, froms): (Vec<_>, Vec<_>) = runs(to, 8 * element).zip(runs(from, 2 * element)).unzip();
        group.bench_function(name("vector"), |bencher| bencher.iter(|| copy(Shape::vector(PUT, &tos, &froms))));
    }
    group.throughput(Throughput::Elements(1 << 20));
    group.bench_function("transpose/1024x1024", |bencher| {
        bencher.iter(|| strided(8, &[(1024, 8, 8192), (1024, 8192, 8)]))
    });
    group.throughput(Throughput::Elements(8));
    group.bench_function("strided/2x2x2", |bencher| {
        bencher.iter(|| strided(8, &[(2, 16, 8), (2, 64, 16), (2, 256, 32)]))
    });
}

fn atomics(criterion: &mut Criterion) {
    let mut cell = 0u64;
    for data_type in [DataType::U64, DataType::F64] {
        for operator in [Operator::Add, Operator::Max, Operator::Get] {
            let op = AtomicOp { data_type, operator, operands: [0; 2] };
            criterion.bench_function(&format!("atomic/{data_type:?}/{operator:?}"), |bencher| {
                // SAFETY: the cell has the type's size.
                bencher.iter(|| unsafe { black_box(op).apply((&raw mut cell).cast()) });
            });
        }
    }
}

criterion_group!(benches, job::lone_rank, non_contiguous_copies, atomics);
criterion_main!(benches);
