//! Heat flows on a torus. Each rank owns a band of columns, and puts its edges into its neighbors' halos.
#![forbid(unsafe_code)]

use gasnet_rs::{Job, Result, Stride};

const ROWS: usize = 64;
/// Of one rank, between its two halo columns.
const COLUMNS: usize = 16;
const WIDTH: usize = COLUMNS + 2;
const STEPS: usize = 50;
const COLUMN: [Stride; 1] = [Stride { count: ROWS, to: WIDTH, from: WIDTH }];

fn initial(row: usize, column: usize) -> f64 {
    ((row * 7 + column * 13) % 101) as f64
}

/// The next temperature at a row, from the columns to the left, here and to the right.
fn relax(at: impl Fn(usize, usize) -> f64, row: usize, [left, here, right]: [usize; 3]) -> f64 {
    let around = at((row + ROWS - 1) % ROWS, here) + at((row + 1) % ROWS, here) + at(row, left) + at(row, right);
    0.5 * at(row, here) + 0.125 * around
}

fn main() -> Result<()> {
    Job::new(4).run(|world| {
        let (rank, ranks) = (world.rank(), world.size());
        let (left, right, first_column) = ((rank + ranks - 1) % ranks, (rank + 1) % ranks, rank as usize * COLUMNS);
        let interior = || (0..ROWS).flat_map(|row| (1..=COLUMNS).map(move |column| (row, column)));

        // With two grids, a neighbor that is a step ahead writes to the one that is not being read.
        let (mut now, mut next) = (world.segment::<f64>(ROWS * WIDTH)?, world.segment(ROWS * WIDTH)?);
        for (row, column) in interior() {
            now.local()[row * WIDTH + column].set(initial(row, first_column + column - 1));
        }
        for _ in 0..STEPS {
            let grid = now.local();
            world.scope(|scope| {
                scope.put_strided(now.at(left, WIDTH - 1)?, &grid[1..], &COLUMN)?;
                scope.put_strided(now.at(right, 0)?, &grid[COLUMNS..], &COLUMN)
            })?;
            world.barrier();
            for (row, column) in interior() {
                let heat = relax(|row, column| grid[row * WIDTH + column].get(), row, [column - 1, column, column + 1]);
                next.local()[row * WIDTH + column].set(heat);
            }
            std::mem::swap(&mut now, &mut next);
        }

        let expected = alone(ranks as usize * COLUMNS);
        let mut hottest = 0.0;
        for (row, column) in interior() {
            let heat = now.local()[row * WIDTH + column].get();
            assert_eq!(heat, expected[row][first_column + column - 1]);
            hottest = heat.max(hottest);
        }
        let hottest = world.reduce(hottest, f64::max);
        if rank == 0 {
            println!("after {STEPS} steps on {ranks} ranks the hottest cell has {hottest:.3}, as on one");
        }
        Ok(())
    })
}

/// The same steps on the whole torus.
fn alone(width: usize) -> Vec<Vec<f64>> {
    let fill = |heat: &dyn Fn(usize, usize) -> f64| {
        Vec::from_iter((0..ROWS).map(|row| Vec::from_iter((0..width).map(|column| heat(row, column)))))
    };
    let beside = |column| [(column + width - 1) % width, column, (column + 1) % width];
    (0..STEPS).fold(fill(&initial), |grid, _| {
        fill(&|row, column| relax(|row, column| grid[row][column], row, beside(column)))
    })
}
