//! Times hotlist beside its peers, and checks the results. `docs/benchmarks.md` has the method.

mod bench;
mod options;
mod peers;
mod report;
mod rows;
mod server;
mod soak;
mod wire;
mod workload;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::bench::Bench;
use crate::options::{Command, Options};
use crate::report::Results;

/// The server's allocator, for the row that runs the engine in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let results = Results::default();
    if let Some(Command::Soak(soak)) = &options.command {
        soak.run(&Bench::new(&options, options.shape[0], &results))?;
        return Ok(ExitCode::SUCCESS);
    }
    for &shape in &options.shape {
        let bench = Bench::new(&options, shape, &results);
        // Whole passes, so that a spell of noise on the machine does not fall on one row alone.
        for _ in 0..options.runs {
            rows::FAMILIES.iter().for_each(|family| bench.run(family));
        }
    }

    let lines = results.into_lines();
    println!("{}\n\n{}", options.caption(), report::table(&lines));
    if let Some(path) = &options.chart {
        std::fs::write(path, report::chart(&lines, &options.caption()))?;
    }
    Ok(if lines.iter().any(|line| line.failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
