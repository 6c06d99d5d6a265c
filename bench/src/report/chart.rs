//! The ratios as bars on a logarithmic scale, from 1x: a loss points left.

use super::{Line, Verdict, round};
use crate::rows::Target;

const WIDTH: f64 = 920.0;
const PLOT_LEFT: f64 = 320.0;
const PLOT_WIDTH: f64 = 530.0;
const TOP: f64 = 64.0;
const ROW_HEIGHT: f64 = 26.0;

pub fn chart(lines: &[Line], caption: &str) -> String {
    let bars: Vec<_> = lines
        .iter()
        .filter(|line| line.row.unit.is_rate())
        .filter_map(|line| Some((line, line.ratio()?)))
        .collect();
    let targets = bars.iter().flat_map(|(line, _)| [times(line.row.must), times(line.row.goal)]).flatten();
    let powers = bars.iter().map(|bar| bar.1).chain(targets).map(f64::log10);
    let (low, high) =
        powers.fold((-1.0_f64, 1.0_f64), |(low, high), p| (low.min(p.floor()), high.max(p.ceil())));
    let x = |ratio: f64| (PLOT_LEFT + PLOT_WIDTH * (ratio.log10() - low) / (high - low)).round();
    let bottom = TOP + ROW_HEIGHT * bars.len() as f64;
    let (legend, height) = (bottom + 42.0, bottom + 56.0);

    let mut svg = vec![format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="26" font-size="16" font-weight="bold">hotlist's speed, as a multiple of its peer's</text>
<text x="16" y="46" fill="#555">{caption}</text>
<text x="16" y="{legend}" fill="#555">A solid mark is what a row must reach, and a dashed one its goal. A red bar misses the first.</text>"##
    )];
    for power in low as i32..=high as i32 {
        let ratio = 10_f64.powi(power);
        let (x, y, stroke) = (x(ratio), bottom + 18.0, if power == 0 { "#777" } else { "#ddd" });
        svg.push(format!(r#"<path d="M{x} {TOP}V{bottom}" stroke="{stroke}"/>"#));
        svg.push(format!(r#"<text x="{x}" y="{y}" text-anchor="middle">{}x</text>"#, round(ratio)));
    }
    for (place, &(line, ratio)) in bars.iter().enumerate() {
        let middle = TOP + ROW_HEIGHT * (place as f64 + 0.5);
        let (baseline, name, peer) = (middle + 4.0, line.name(), line.row.peer);
        let colour = if line.verdict() == Verdict::Missed { "#d1495b" } else { "#5b9bd5" };
        svg.push(format!(
            r##"<text x="16" y="{baseline}">{name} <tspan fill="#777">vs {peer}</tspan></text>"##
        ));
        svg.push(format!(
            r#"<path d="M{} {middle}H{}" stroke="{colour}" stroke-width="14"/>"#,
            x(1.0),
            x(ratio)
        ));
        for (target, dashes) in [(line.row.must, "none"), (line.row.goal, "3 2")] {
            svg.extend(times(target).map(x).map(|x| {
                format!(r##"<path d="M{x} {middle}m0 -10v20" stroke="#222" stroke-width="2" stroke-dasharray="{dashes}"/>"##)
            }));
        }
        let right = WIDTH - 16.0;
        svg.push(format!(r#"<text x="{right}" y="{baseline}" text-anchor="end">{}x</text>"#, round(ratio)));
    }
    svg.join("\n") + "\n</svg>\n"
}

fn times(target: Option<Target>) -> Option<f64> {
    if let Some(Target::Times(ratio)) = target { Some(ratio) } else { None }
}
