use proptest::prelude::*;

use super::*;
use crate::tally::Totals;

const TRACE: &str = "\
gasnet-trace\t1\t0\t3\t1700000000000000000\tn1
gasnet-trace\t1\t1\t3\t1700000000000005000\tn2
call\t0\tP\tgex_RMA_PutNB\t1\t4096\t250\t0\t1000\tmain.c:7
the program's own output
call\t0\tG\tgex_RMA_GetNB\t2\t8\t100\t0\t2000\t
call\t0\tA\trefused\t2\t0\t100\t0\t2500\t
call\t1\tA\thandler\t0\t16\t50\t1\t3000\thandler 200 (<ping>)
note\t1\tH\t1\t4000\tsaid \"this\"
end\t0
";

const STATISTICS: &str = "\
gasnet-stats\t1\t2\t3\t1700000000000000000\tn3
dump\t2\tkeep
total\t2\tP\tgex_RMA_PutNB\t0\t10\t1\t1
dump\t2\treset
total\t2\tP\tgex_RMA_PutNB\t0\t30\t3\t3
dump\t2\tkeep
total\t2\tP\tgex_RMA_PutNB\t0\t100\t10\t10
end\t2
";

fn tally_of(bytes: &[u8]) -> Result<(Tally, u64)> {
    let mut tally = Tally::default();
    let skipped = record::read(bytes, |record| tally.add(&record))?;
    Ok((tally, skipped))
}

fn timeline_of(bytes: &[u8]) -> Result<serde_json::Value> {
    let mut json = Vec::new();
    let mut timeline = Timeline::new(&mut json);
    record::read(bytes, |record| timeline.add(&record))?;
    timeline.finish()?;
    Ok(serde_json::from_slice(&json).expect("a timeline is JSON"))
}

#[test]
fn traffic_follows_the_data_and_counts_each_dump_once() {
    let (tally, skipped) = tally_of([TRACE, STATISTICS].concat().as_bytes()).unwrap();
    let put = Totals { calls: 1, bytes: 4096, time: 250 };
    let to_first = Totals { calls: 14, bytes: 138, time: 113 };
    assert_eq!((tally.traffic(), skipped), ([((0, 1), put), ((2, 0), to_first)].into(), 1));
    assert_eq!(Vec::from_iter(tally.ranks.values().map(|rank| rank.is_cut)), [false, true, false]);
}

#[test]
fn an_attach_of_everything_has_no_size_and_columns_stay_apart() {
    let most = u64::MAX;
    let huge = format!(
        "total\t2\tO\tgex_Segment_Attach\t-\t{most}\t5\t1\n\
         total\t2\tP\tgex_VIS_SetPeerCompletionHandler\t-\t{most}\t{most}\t{most}\n"
    );
    let mut output = Vec::new();
    summary::print(&tally_of([STATISTICS, &huge].concat().as_bytes()).unwrap().0, &mut output).unwrap();
    let output = String::from_utf8(output).unwrap();
    let row = |name| output.lines().find(|line| line.starts_with(name)).unwrap();
    let cells = |name| Vec::from_iter(row(name).split("  ").map(str::trim).filter(|cell| !cell.is_empty()).skip(1));
    assert_eq!(cells("gex_Segment"), ["1", "0 B", "0 B", "5 ns", "5 ns"]);
    assert_eq!(cells("gex_VIS"), [&most.to_string(), "16.0 EiB", "1 B", "18446744073.7 s", "1 ns"]);
    assert_eq!(row("gex_VIS").len(), row("call,").len(), "{output}");
}

#[test]
fn many_dumps_take_no_more_room_than_two() {
    let dumps = "dump\t2\treset\ntotal\t2\tP\tgex_RMA_PutNB\t0\t30\t3\t3\n".repeat(100);
    let (tally, _) = tally_of([STATISTICS, &dumps].concat().as_bytes()).unwrap();
    assert_eq!((tally.ranks[&2].rows().count(), tally.traffic()[&(2, 0)].bytes), (2, 101 * 30));
}

#[test]
fn a_file_from_another_system_reads_the_same() {
    let edited = format!("\u{feff}{}\r\n", TRACE.replace('\n', "\r\n"));
    assert_eq!(timeline_of(edited.as_bytes()).unwrap(), timeline_of(TRACE.as_bytes()).unwrap());
}

#[test]
fn a_timeline_lines_up_the_ranks_and_keeps_text_as_text() {
    let events = timeline_of(TRACE.as_bytes()).unwrap();
    let [put, handler, note] = [2, 5, 6].map(|index| &events[index]);
    assert_eq!(handler["ts"].as_f64().unwrap() - put["ts"].as_f64().unwrap(), 7.0);
    assert_eq!([&handler["name"], &note["name"]], ["handler 200 (<ping>)", "said \"this\""]);
}

#[test]
fn a_file_cut_anywhere_gives_the_calls_before_the_cut() {
    for len in TRACE.find('\n').unwrap() + 1..TRACE.len() {
        let (tally, _) = tally_of(&TRACE.as_bytes()[..len]).unwrap();
        let whole_lines = &TRACE[..TRACE[..len].rfind('\n').unwrap()];
        let calls: u64 = tally.ranks.values().flat_map(|rank| rank.rows()).map(|row| row.3.calls).sum();
        assert_eq!(calls, whole_lines.matches("\ncall").count() as u64);
        assert!(tally.ranks[&0].is_cut);
    }
}

#[test]
fn other_formats_and_other_jobs_are_refused() {
    let refusal = |text: &str| tally_of(text.as_bytes()).err().unwrap().to_string();
    assert!(refusal("gasnet-trace\t2\tanything\n").contains("format 2"));
    assert!(refusal("0> (I) Program start\n").contains("not a trace"));
    assert!(refusal(&TRACE.repeat(2)).contains("one job"));
}

#[test]
fn an_endless_line_is_skipped() {
    let input = io::Read::chain(TRACE.as_bytes(), io::Read::take(io::repeat(b'x'), 100 << 20));
    assert_eq!(record::read(BufReader::new(input), |_| Ok(())).unwrap(), 2);
}

fn damaged_file() -> impl Strategy<Value = String> {
    let field = prop_oneof!["[0-9]{1,20}", "4294967295|18446744073709551615|0|-|", "\\PC{0,4}", "[\t\n]"];
    proptest::collection::vec((any::<prop::sample::Index>(), field), 0..12).prop_map(|edits| {
        let file = [TRACE, STATISTICS].concat();
        let mut fields: Vec<_> = file.split_inclusive(['\t', '\n']).map(String::from).collect();
        for (index, text) in edits {
            let field = index.get_mut(&mut fields);
            *field = text + &field[field.len() - 1..];
        }
        fields.concat()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_is_refused_or_gives_small_output(file in damaged_file()) {
        let _ = timeline_of(file.as_bytes());
        if let Ok((tally, _)) = tally_of(file.as_bytes()) {
            let mut output = Vec::new();
            summary::print(&tally, &mut output).unwrap();
            picture::draw(&tally, &mut output).unwrap();
            prop_assert!(output.ends_with(b"</svg>\n") && output.len() < 20_000);
        }
    }
}
