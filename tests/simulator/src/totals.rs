//! How much some seeds did.

use std::fmt;

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub turns: u64,
    pub checks: u64,
    pub under_load: u64,
    pub without_rma: u64,
    pub deaths: u64,
    pub losses: u64,
    pub percent_of_bound: u64,
}

impl Totals {
    pub fn add(&mut self, other: Self) {
        self.turns += other.turns;
        self.checks += other.checks;
        self.under_load += other.under_load;
        self.without_rma += other.without_rma;
        self.deaths += other.deaths;
        self.losses += other.losses;
        self.percent_of_bound = self.percent_of_bound.max(other.percent_of_bound);
    }

    pub fn encode(self) -> String {
        let Self { turns, checks, under_load, without_rma, deaths, losses, percent_of_bound } = self;
        format!("{turns} {checks} {under_load} {without_rma} {deaths} {losses} {percent_of_bound}")
    }

    pub fn decode(line: &str) -> Option<Self> {
        let numbers: Vec<u64> = line.split(' ').map(|word| word.parse().ok()).collect::<Option<_>>()?;
        let [turns, checks, under_load, without_rma, deaths, losses, percent_of_bound] = numbers.try_into().ok()?;
        Some(Self { turns, checks, under_load, without_rma, deaths, losses, percent_of_bound })
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { turns, checks, under_load, without_rma, deaths, losses, percent_of_bound } = self;
        write!(f, "{turns} turns, {checks} checks, {under_load} jobs under load, {without_rma} with messages alone, ")?;
        write!(
            f,
            "{deaths} deaths, {losses} losses reported; the longest operation took {percent_of_bound}% of its bound"
        )
    }
}
