use std::path::Path;

use super::*;
use crate::error::Result;
use crate::format::Lines;
use crate::topology::Spec;
use crate::traffic::{Action, Bytes, Directory, Milestone, Picos, Program};

fn rows(text: &str) -> Result<Vec<(String, String, u64, u64)>> {
    let trace = messages::parse(Path::new("m.csv"), text)?;
    let party = |index: u32| trace.parties[index as usize].0.clone();
    Ok(trace.records.iter().map(|r| (party(r.source), party(r.destination), r.size.0, r.time.0)).collect())
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T>, start: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.starts_with(start), "{error}");
}

#[test]
fn messages_read_alike_however_a_spreadsheet_saved_them() {
    let clean = rows("source,destination,bytes\n0,1,1048576\n1,node7,64\n").unwrap();
    assert_eq!(clean[1], ("1".into(), "node7".into(), 64, 0));
    for text in [
        "0,1,1048576\n1,node7,64",
        "sep=;\r\nHalo, step 1;;\r\n;;\r\nSrc;Dst;Size (bytes);Note\r\n0;1;1.048.576;a, b, c\r\n1;node7;64,00;\r\n",
        "bytes\tto\tfrom\n1MiB\t1\t0\n\n64.0\t node7 \t1.0\n",
        "\"source\",\"destination\",\"bytes\",\n\"0\",\"1\",\"1,048,576\",\n# note\n1,node7,6.4E+01,\n",
        "source,destination,bytes\r0,1,1048576\rsource,destination,bytes\r1,node7,64\r",
    ] {
        assert_eq!(rows(text).unwrap(), clean, "{text}");
    }
}

#[test]
fn times_take_their_unit_from_the_header_or_the_cell() {
    for text in [
        "time_us,src,dst,size\n1.5,0,1,8",
        "Time (µs);src;dst;size\n1,5;0;1;8",
        "time,src,dst,size\n1500ns,0,1,8",
        "t_ns,src,dst,size,end_time_ns\n1500,0,1,8,9000",
    ] {
        assert_eq!(rows(text).unwrap()[0].3, 1_500_000, "{text}");
    }
}

#[test]
fn doubtful_messages_are_refused_with_their_line() {
    refused(rows("src,dst,bytes\r\n\r\n0,1,4.096\r\n"), "m.csv:3: \"4.096\" may be a fraction or thousands");
    refused(rows("src,dst,bytes\n0,1,1,024\n"), "m.csv:2: this row has more than 3 cells");
    refused(rows("src,dst,bytes\n0,1,-5\n"), "m.csv:2: \"-5\" is no whole number");
    refused(rows("bytes,src,dst\n#N/A,0,1\n"), "m.csv:2: \"#N/A\" is no size");
    refused(rows("src,dst,bytes\n0,1\n"), "m.csv:2: this row has no size");
    refused(rows("src,dst,kilobytes\n0,1,4\n"), "m.csv:1: the header needs one column each");
    refused(rows("time,src,dst,bytes\n5,0,1,4\n"), "m.csv:2: the time 5 has no unit");
    for title in ["tiem_us", "Time (usec)", "send_time_ns"] {
        refused(
            rows(&format!("{title},src,dst,bytes\n5,0,1,4\n")),
            &format!("m.csv:1: the column {title:?} looks like a time"),
        );
    }
    refused(rows("5,0,1,4\n"), "m.csv:1: this row has more than 3 cells; without a header");
    refused(rows("src,dst,bytes\n"), "m.csv: it holds no message");
}

#[test]
fn flow_sizes_count_to_100_or_to_1() {
    let parse = |text| flow_sizes::parse(Path::new("f"), text);
    let clean = parse("0 0\n1000 12.5\n3000 100\n").unwrap();
    assert_eq!(clean.quantile(0.125), Bytes(1000));
    for text in [
        "size,cdf\r\n0,0\r\n1000,0.125\r\n3e3,1\r\n",
        "# mine\n0;0\n1000;12,5%\n\n3000;100",
        "0,0\n\"1,000\",12.5\n\"3,000\",\"100,0\"",
    ] {
        assert_eq!(parse(text).unwrap(), clean, "{text}");
    }
    refused(parse("0 0\n1000 50\n"), "f:2: the distribution ends at 50");
    refused(parse("0 0\n1000 50\n500 100\n"), "f:3: sizes and cumulative percentages must not fall");
    refused(parse("size_KB,cdf\n0,0\n1,100\n"), "f:1: sizes must be in bytes, not in KB");
    refused(parse("0 0 0\n"), "f:1: expected a size");
}

fn schedule(text: &'static str) -> Result<Program> {
    goal::parse(Lines::new(Path::new("g"), Box::new(text.as_bytes()), 1 << 20))
}

#[test]
fn a_goal_schedule_keeps_its_operations_and_dependencies() {
    let text = "num_ranks 2 // two\n/* a\ncomment */ rank 0 {\nb irequires a\na: calc 7 cpu 1\nb : send 8b to 1 tag 5000000003 nic 2\n}\n\
                rank 1 { recv 8b from -1 tag -1 }";
    let tasks = schedule(text).unwrap().tasks;
    let actions = [
        Action::Compute { time: Picos::ns(7), cpu: 1 },
        Action::Send { to: 1, tag: Some(5_000_000_003), size: Bytes(8), nic: 2 },
        Action::Receive { from: None, tag: None },
    ];
    assert!(tasks.iter().map(|task| task.action).eq(actions));
    assert_eq!(
        (&tasks[0].followers[..], tasks[1].waits, tasks[2].rank),
        (&[(1, Milestone::Start)][..], 1, 1)
    );
}

#[test]
fn a_broken_goal_schedule_is_refused_with_its_line() {
    refused(schedule("num_ranks 2\nrank 0 {\nsend 8b to 2\n}"), "g:3: rank 2 is beyond");
    refused(schedule("num_ranks 2\nrank 0 {\na: calc 1\na requires b\n}"), "g:4: no operation of this rank");
    refused(
        schedule("num_ranks 2\nrank 0 {\na: calc 1\na requires a\n}"),
        "g:3: this operation waits for a cycle",
    );
    refused(schedule("num_ranks 2\nrank 0 {\na: calc 1\n"), "g:3: the file ends inside rank 0");
    refused(schedule("rank 0 {\n}"), "g:1: `num_ranks N` must come first");
}

#[test]
fn rank_maps_come_as_host_files_or_tables() {
    let fabric = Spec::fat_tree(4, 2).fabric();
    let order: Vec<_> = fabric.hosts().collect();
    let directory = Directory::new(&fabric, &order);
    let parse = |text: &str| rank_map::parse(Path::new("r"), text, &directory);
    let (a, b) = (&fabric[order[3]].name, fabric[order[1]].name.split(' ').next().unwrap());
    for text in [
        format!("{a}\n{a}\n{b}\n"),
        format!("# hosts\n{a} slots=2\n{b}:1\n"),
        format!("rank;host\r\n2;{b}\r\n0;\"{a}\"\r\n1;3\r\n"),
        format!("Job 7\nHost,Note,Rank\n{a},x,0\n{a},,1.0\n{b},,2\n"),
        format!("x_y slots=2 # portguid {} lid 4 x y\n{b} # portguid 0x1 lid 2", fabric[order[3]].port_guid),
        format!("3\n{} # again\n1", fabric[order[3]].port_guid),
    ] {
        assert_eq!(parse(&text).unwrap(), [order[3], order[3], order[1]], "{text}");
    }
    refused(parse("0,1\n0,2\n"), "r:2: rank 0 is placed twice");
    refused(parse("1,1\n"), "r: rank 0 has no host");
    refused(parse("1\nnowhere\n"), "r:2: the fabric has no host \"nowhere\"");
}

#[test]
fn written_text_cannot_become_a_formula() {
    let row = vec![Cell::Text("=cmd(),\n".into()), Cell::Number(-1.5), Cell::Empty];
    assert_eq!(write_csv(&["a".into()], [row]), b"a\n\"'=cmd(), \",-1.5,\n");
}
