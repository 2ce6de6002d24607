//! Every way to carry out a shape, against a model that moves one byte at a time.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zerocopy::IntoBytes;

use super::*;

const PUT: Side = Side::Destination;

/// Offsets into two buffers.
#[derive(Clone, Debug)]
enum Case {
    Vector(Vec<Memvec>, Vec<Memvec>),
    Indexed((Vec<usize>, usize), (Vec<usize>, usize)),
    Strided { to: usize, from: usize, element: usize, levels: Vec<(usize, isize, isize)> },
}

impl Case {
    /// The destination and the source of every byte.
    fn model(&self) -> Vec<(usize, usize)> {
        let vector = |memvecs: &[Memvec]| {
            memvecs.iter().flat_map(|memvec| memvec.start..memvec.start + memvec.len).collect::<Vec<_>>()
        };
        let indexed =
            |(starts, len): &(Vec<usize>, usize)| starts.iter().flat_map(|&at| at..at + len).collect::<Vec<_>>();
        match self {
            Self::Vector(to, from) => vector(to).into_iter().zip(vector(from)).collect(),
            Self::Indexed(to, from) => indexed(to).into_iter().zip(indexed(from)).collect(),
            Self::Strided { to, from, element, levels } => {
                let first = (0..*element).map(|byte| (to + byte, from + byte)).collect();
                levels.iter().fold(first, |pairs: Vec<_>, &(count, to_stride, from_stride)| {
                    let moved = |index| {
                        pairs.iter().map(move |&(to, from)| {
                            (copy::strides_after(to, to_stride, index), copy::strides_after(from, from_stride, index))
                        })
                    };
                    (0..count).flat_map(moved).collect()
                })
            }
        }
    }

    fn shape<'a>(&'a self, loops: &'a mut Loops, remote: Side) -> Result<Shape<'a>, ShapeError> {
        match self {
            Self::Vector(to, from) => Shape::vector(remote, to, from),
            Self::Indexed(to, from) => Shape::indexed(remote, (&to.0, to.1), (&from.0, from.1)),
            Self::Strided { to, from, element, levels } => {
                Shape::strided(loops, remote, *to, *from, *element, levels.iter().copied())
            }
        }
    }
}

/// Disjoint memvecs of these lengths, in any order.
fn scattered(lengths: Vec<usize>) -> impl Strategy<Value = Vec<Memvec>> {
    (Just((0..lengths.len()).collect::<Vec<_>>()).prop_shuffle(), 0..3usize).prop_map(move |(order, gap)| {
        let mut memvecs: Vec<_> = lengths.iter().map(|&len| Memvec { start: 0, len }).collect();
        order.iter().fold(1, |start, &index| {
            memvecs[index].start = start;
            start + memvecs[index].len + gap
        });
        memvecs
    })
}

fn vectors() -> impl Strategy<Value = Case> {
    let lengths = |total: usize| {
        prop::collection::vec(0..=total, 0..40).prop_map(move |mut cuts| {
            cuts.extend([0, total]);
            cuts.sort_unstable();
            cuts.windows(2).map(|pair| pair[1] - pair[0]).collect()
        })
    };
    let side = move |total| lengths(total).prop_flat_map(scattered);
    let alike = lengths(300).prop_flat_map(|lengths: Vec<_>| (scattered(lengths.clone()), scattered(lengths)));
    let unlike = prop_oneof![0..40usize, 0..2000usize].prop_flat_map(move |total| (side(total), side(total)));
    prop_oneof![alike, unlike].prop_map(|(to, from)| Case::Vector(to, from))
}

fn indexes() -> impl Strategy<Value = Case> {
    let side = |count, len| {
        scattered(vec![len; count]).prop_map(move |memvecs| (memvecs.iter().map(|memvec| memvec.start).collect(), len))
    };
    (0..70usize, 1..5usize, 1..5usize, 0..12usize)
        .prop_flat_map(move |(unit, to, from, count)| (side(count * from, unit * to), side(count * to, unit * from)))
        .prop_map(|(to, from)| Case::Indexed(to, from))
}

/// The start and strides of an array whose axes are permuted, padded and reflected.
fn array(element: usize, counts: Vec<usize>) -> impl Strategy<Value = (usize, Vec<isize>)> {
    let straight = Just((0..counts.len()).collect::<Vec<_>>());
    let order = prop_oneof![straight.clone(), straight.prop_shuffle()];
    let quirks = prop::collection::vec((prop_oneof![Just(0), 0..9usize], prop::bool::weighted(0.3)), counts.len());
    (order, quirks).prop_map(move |(order, quirks)| {
        let (mut start, mut size, mut strides) = (1, element, vec![0; counts.len()]);
        for axis in order {
            let (stride, reflected) = (size + quirks[axis].0, quirks[axis].1);
            strides[axis] = if reflected { -(stride as isize) } else { stride as isize };
            start += if reflected { stride * counts[axis].saturating_sub(1) } else { 0 };
            size = stride * counts[axis];
        }
        (start, strides)
    })
}

fn strided_cases() -> impl Strategy<Value = Case> {
    let counts = prop_oneof![prop::collection::vec(1..5usize, 0..6), prop::collection::vec(0..45usize, 0..3)];
    (prop_oneof![0..10usize, 0..70usize], counts, prop::bool::weighted(0.1)).prop_flat_map(
        |(element, counts, repeats)| {
            (array(element, counts.clone()), array(element, counts.clone())).prop_map(move |(to, from)| {
                let from_stride = |axis| if repeats && axis == 0 { 0 } else { from.1[axis] };
                let levels = (0..counts.len()).map(|axis| (counts[axis], to.1[axis], from_stride(axis))).collect();
                Case::Strided { to: to.0, from: from.0, element, levels }
            })
        },
    )
}

/// Runs `transfer(shape, destination buffer, source buffer)` and compares the whole destination with the model's.
fn check(case: &Case, remote: Side, transfer: impl FnOnce(&Shape<'_>, usize, usize)) {
    let mut loops = Loops::default();
    let (model, shape) = (case.model(), case.shape(&mut loops, remote).unwrap());
    assert_eq!(shape.bytes(), model.len());
    let offsets = model.iter().map(|&(to, from)| remote.pick(to, from));
    if let Some((low, high)) = offsets.clone().min().zip(offsets.max()) {
        assert_eq!(shape.span, low..high + 1);
    }
    let size = model.iter().map(|&(to, from)| to.max(from)).max().unwrap_or(0) + 100;
    let source: Vec<u8> = (0..size).map(|at| (at % 251 + 1) as u8).collect();
    let (mut actual, mut expected) = (vec![0; size], vec![0; size]);
    model.iter().for_each(|&(to, from)| expected[to] = source[from]);
    transfer(&shape, actual.as_mut_ptr() as usize, source.as_ptr() as usize);
    assert!(actual == expected);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_direct_copy_matches_the_model(case in prop_oneof![vectors(), indexes(), strided_cases()]) {
        // SAFETY: the buffers hold every offset of the model.
        check(&case, PUT, |shape, to, from| unsafe { shape.copy(to, from) });
    }

    #[test]
    fn steps_through_messages_match_the_model(
        case in prop_oneof![vectors(), indexes(), strided_cases()],
        remote in prop_oneof![Just(Side::Destination), Just(Side::Source)],
        longest_packed in prop_oneof![0..100usize, Just(usize::MAX)],
        room in 72..900usize,
    ) {
        // SAFETY: the buffers hold every offset of the model.
        check(&case, remote, |shape, to_buffer, from_buffer| shape.steps(longest_packed, room, |step| unsafe {
            match step {
                VisStep::Contiguous { to, from, len } => copy::piece(to_buffer + to, from_buffer + from, len),
                VisStep::Packed { to, from } => {
                    let described = remote.pick(&to, &from);
                    assert!(to.len > 0 && wire::description_len(described) + to.len <= room);
                    let mut message = vec![0u64; room.div_ceil(8)];
                    wire::describe(described, message.as_mut_bytes());
                    let (arrived, rest) = wire::read(&message.as_bytes()[..room]).unwrap();
                    assert_eq!(room - rest.len(), wire::description_len(described));
                    let (to, from) = remote.pick((arrived, from), (to, arrived));
                    let mut data = vec![0u8; to.len];
                    from.gather(from_buffer, data.as_mut_ptr() as usize);
                    to.scatter(to_buffer, data.as_ptr() as usize);
                }
            }
            Ok(())
        }).unwrap());
    }
}

/// How many contiguous and packed steps a put takes.
fn count_steps(shape: &Shape<'_>) -> (usize, usize) {
    let mut counts = (0, 0);
    let count = |step: VisStep<'_>| {
        *if matches!(step, VisStep::Contiguous { .. }) { &mut counts.0 } else { &mut counts.1 } += 1;
        Ok(())
    };
    shape.steps(8192, 65536, count).unwrap();
    counts
}

#[test]
fn short_pieces_share_messages_and_long_ones_stay_contiguous() {
    assert_eq!(
        count_steps(&Shape::strided(&mut Loops::default(), PUT, 8, 8, 8, [(8000, 64, 8)].into_iter()).unwrap()),
        (0, 1)
    );
    assert_eq!(
        count_steps(&Shape::strided(&mut Loops::default(), PUT, 8, 8, 9000, [(3, 10000, 9000)].into_iter()).unwrap()),
        (3, 0)
    );
    let starts: Vec<usize> = (1..=8000).map(|index| index * 64).collect();
    assert_eq!(count_steps(&Shape::indexed(PUT, (&starts, 8), (&[8], 64000)).unwrap()), (0, 2));
    let memvecs = [8, 16, 100_000, 8, 0, 24].map(|len| Memvec { start: 8, len });
    assert_eq!(count_steps(&Shape::vector(PUT, &memvecs, &memvecs).unwrap()), (1, 2));
}

#[test]
fn a_dense_array_folds_to_one_piece_however_it_is_described() {
    let levels = [(5, -96, -96), (1, 7, 3), (4, 8, 8), (3, 32, 32)];
    assert_eq!(
        count_steps(&Shape::strided(&mut Loops::default(), PUT, 1000, 2000, 8, levels.into_iter()).unwrap()),
        (1, 0)
    );
}

#[test]
fn impossible_shapes_are_refused() {
    let memvec = |start, len| [Memvec { start, len }];
    assert!(
        Shape::vector(PUT, &memvec(8, 5), &memvec(8, 7))
            .unwrap_err()
            .to_string()
            .contains("7 bytes and the destination 5")
    );
    assert!(Shape::vector(PUT, &memvec(0, 5), &memvec(8, 5)).unwrap_err().to_string().contains("address is null"));
    assert!(
        Shape::indexed(PUT, (&[8, 8], usize::MAX), (&[8, 8], usize::MAX)).unwrap_err().to_string().contains("overflow")
    );
    assert!(
        Shape::strided(&mut Loops::default(), PUT, 8, 8, 8, [(1 << 40, 8, 8); 2].into_iter())
            .unwrap_err()
            .to_string()
            .contains("overflow")
    );
    assert!(
        Shape::strided(&mut Loops::default(), PUT, 8, 8, 8, [(3, -8, 8)].into_iter())
            .unwrap_err()
            .to_string()
            .contains("overflow")
    );
}
