//! Line and bar charts as SVG, with 95% intervals as whiskers.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use crate::study::{Chart, Panel, Point};

/// Okabe and Ito's colours, which stay apart for colour-blind readers, and two more.
const COLOURS: [&str; 9] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31", "#999999"];
const DASHES: [&str; 3] = ["none", "6 3", "2 2"];
/// An upper estimate of the mean width of a character in the 12-pixel font.
const CHARACTER: f64 = 7.0;
const HEIGHT: f64 = 220.0;
const LEFT: f64 = 70.0;
const RIGHT: f64 = 20.0;
const ABOVE: f64 = 28.0;
const BELOW: f64 = 50.0;
const LINE: f64 = 18.0;

pub(crate) struct Svg<'a>(pub &'a Chart);

impl Display for Svg<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let chart = self.0;
        let columns = if chart.panels.len() == 3 { 3 } else { chart.panels.len().clamp(1, 2) };
        let widest = chart.categories.iter().map(|name| text_width(name) + 8.0).fold(0.0, f64::max);
        let slot = widest.max(10.0 * chart.series.len() as f64 + 12.0);
        let plot_width = (slot * chart.categories.len() as f64).max([560.0, 340.0, 240.0][columns - 1]);
        let cell = (LEFT + plot_width + RIGHT, ABOVE + HEIGHT + BELOW);
        let width = (cell.0 * columns as f64).max(text_width(&chart.title) * 1.25 + 30.0);
        let legend = legend_places(&chart.series, width);
        let top = legend.last().map_or(20.0, |place| place.1 + 4.0);
        let height = top + cell.1 * chart.panels.len().div_ceil(columns) as f64;
        let size = format!(r#"width="{width:.0}" height="{height:.0}""#);
        write!(f, r#"<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width:.0} {height:.0}" "#)?;
        writeln!(f, r#"font-family="sans-serif" font-size="12" text-anchor="middle">"#)?;
        writeln!(f, r#"<title>{}</title><rect {size} fill="white"/>"#, Escaped(&chart.title))?;
        text(f, (width / 2.0, 22.0), r#" font-size="14" font-weight="bold""#, &chart.title)?;
        for (series, (name, &(x, y))) in chart.series.iter().zip(&legend).enumerate() {
            let (stroke, weight) = (stroke(series), if chart.categories.is_empty() { 2 } else { 10 });
            writeln!(f, r#"<path d="M{x:.1} {:.1}h16" {stroke} stroke-width="{weight}"/>"#, y - 4.0)?;
            text(f, (x + 21.0, y), r#" text-anchor="start""#, name)?;
        }
        let frame = Frame::new(chart, plot_width);
        for (place, panel) in chart.panels.iter().enumerate() {
            let (x, y) =
                (cell.0 * (place % columns) as f64 + LEFT, top + cell.1 * (place / columns) as f64 + ABOVE);
            writeln!(f, r#"<g transform="translate({x:.1} {y:.1})">"#)?;
            frame.axes(f, panel)?;
            frame.marks(f, panel)?;
            writeln!(f, "</g>")?;
        }
        writeln!(f, "</svg>")
    }
}

/// Where each entry starts. A lone series needs no legend.
fn legend_places(series: &[String], width: f64) -> Vec<(f64, f64)> {
    let mut next = (LEFT, 26.0 + LINE);
    let places = series.iter().filter(|_| series.len() > 1).map(|name| {
        let room = text_width(name) + 36.0;
        let place = if next.0 + room > width && next.0 > LEFT { (LEFT, next.1 + LINE) } else { next };
        next = (place.0 + room, place.1);
        place
    });
    places.collect()
}

/// The scales that all panels share.
struct Frame<'a> {
    chart: &'a Chart,
    width: f64,
    x: Scale,
    y: Scale,
}

impl<'a> Frame<'a> {
    fn new(chart: &'a Chart, width: f64) -> Frame<'a> {
        let points = || chart.panels.iter().flat_map(|panel| panel.points.iter().flatten());
        let x = Scale::new(points().map(|point| point.x), chart.log_x);
        let y = Scale::new(points().flat_map(|point| [point.y, point.y + point.error]), chart.log_y);
        Frame { chart, width, x, y }
    }

    fn up(&self, value: f64) -> f64 {
        HEIGHT * (1.0 - self.y.share(value))
    }

    fn slot(&self) -> f64 {
        self.width / self.chart.categories.len() as f64
    }

    fn axes(&self, f: &mut Formatter<'_>, panel: &Panel) -> fmt::Result {
        let (chart, width) = (self.chart, self.width);
        text(f, (width / 2.0, -8.0), r#" font-weight="bold""#, &panel.title)?;
        for &tick in &self.y.ticks {
            writeln!(f, r##"<path d="M0 {:.1}H{width:.1}" stroke="#ddd"/>"##, self.up(tick))?;
            text(f, (-6.0, self.up(tick) + 4.0), r#" text-anchor="end""#, &tick_label(tick))?;
        }
        writeln!(f, r##"<path d="M0 0V{HEIGHT}H{width:.1}" stroke="#444" fill="none"/>"##)?;
        for (place, name) in chart.categories.iter().enumerate() {
            text(f, (self.slot() * (place as f64 + 0.5), HEIGHT + LINE), "", name)?;
        }
        for &tick in self.x.ticks.iter().filter(|_| chart.categories.is_empty()) {
            let x = width * self.x.share(tick);
            writeln!(f, r##"<path d="M{x:.1} {HEIGHT}v4" stroke="#444"/>"##)?;
            text(f, (x, HEIGHT + LINE), "", &tick_label(tick))?;
        }
        text(f, (width / 2.0, HEIGHT + 2.0 * LINE + 2.0), "", &chart.x_title)?;
        text(f, (-HEIGHT / 2.0, -52.0), r#" transform="rotate(-90)""#, &chart.y_title)
    }

    fn marks(&self, f: &mut Formatter<'_>, panel: &Panel) -> fmt::Result {
        for (series, points) in panel.points.iter().enumerate() {
            let colour = COLOURS[series % COLOURS.len()];
            if !self.chart.categories.is_empty() {
                let bar = (0.8 * self.slot() / panel.points.len() as f64).min(60.0);
                for point in points {
                    let x = self.slot() * (point.x + 0.5)
                        + bar * (series as f64 - (panel.points.len() - 1) as f64 / 2.0);
                    let (stroke, thick) = (stroke(series), bar * 0.9);
                    writeln!(
                        f,
                        r#"<path d="M{x:.1} {HEIGHT}V{:.1}" {stroke} stroke-width="{thick:.1}"/>"#,
                        self.up(point.y)
                    )?;
                    self.whisker(f, x, point, "#222")?;
                }
                continue;
            }
            let across = |point: &Point| self.width * self.x.share(point.x);
            let path =
                points.iter().map(|point| format!("{:.1},{:.1}", across(point), self.up(point.y))).join(" ");
            writeln!(f, r#"<polyline points="{path}" fill="none" {} stroke-width="2"/>"#, stroke(series))?;
            for point in points.iter().filter(|_| points.len() <= 20) {
                writeln!(
                    f,
                    r#"<circle cx="{:.1}" cy="{:.1}" r="3" fill="{colour}"/>"#,
                    across(point),
                    self.up(point.y)
                )?;
                self.whisker(f, across(point), point, colour)?;
            }
        }
        Ok(())
    }

    fn whisker(&self, f: &mut Formatter<'_>, x: f64, point: &Point, colour: &str) -> fmt::Result {
        let (low, high) = (self.up(point.y - point.error), self.up(point.y + point.error));
        if low - high < 1.0 {
            return Ok(());
        }
        writeln!(
            f,
            r#"<path d="M{:.1} {low:.1}h6m-3 0V{high:.1}m-3 0h6" stroke="{colour}" fill="none"/>"#,
            x - 3.0
        )
    }
}

/// An axis from its first tick to its last.
struct Scale {
    ticks: Vec<f64>,
    logarithmic: bool,
}

impl Scale {
    fn new(values: impl Iterator<Item = f64>, logarithmic: bool) -> Scale {
        let values = values.filter(|value| value.is_finite() && *value > 0.0);
        let (least, most) = values.minmax().into_option().unwrap_or((1.0, 1.0));
        let ticks = if logarithmic {
            let first = least.log10().floor() as i32;
            let decades = (most.log10().ceil() as i32 - first).max(1) as u32;
            let stride = decades.div_ceil(7);
            (0..=decades.div_ceil(stride)).map(|tick| 10_f64.powi(first + (tick * stride) as i32)).collect()
        } else {
            let decade = 10_f64.powf((most / 6.0).log10().floor());
            let steps = [1.0, 2.0, 5.0].into_iter().map(|step| step * decade);
            let step = steps.into_iter().find(|step| most / step <= 6.0).unwrap_or(10.0 * decade);
            (0..=(most / step - 0.02).ceil() as u32).map(|tick| f64::from(tick) * step).collect()
        };
        Scale { ticks, logarithmic }
    }

    /// How far along the axis a value lies.
    fn share(&self, value: f64) -> f64 {
        let (first, last) = (self.ticks[0], self.ticks[self.ticks.len() - 1]);
        let value = value.max(first);
        if self.logarithmic { (value / first).ln() / (last / first).ln() } else { value / last }
    }
}

fn tick_label(value: f64) -> String {
    let prefixes = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, prefix) = prefixes.into_iter().find(|prefix| value >= prefix.0).unwrap_or((1.0, ""));
    format!("{}{prefix}", (value / scale) as f32)
}

fn stroke(series: usize) -> String {
    let (colour, dashes) = (COLOURS[series % COLOURS.len()], DASHES[series / COLOURS.len() % DASHES.len()]);
    if series < COLOURS.len() {
        format!(r#"stroke="{colour}""#)
    } else {
        format!(r#"stroke="{colour}" stroke-dasharray="{dashes}""#)
    }
}

fn text_width(text: &str) -> f64 {
    CHARACTER * text.chars().count() as f64
}

fn text(f: &mut Formatter<'_>, (x, y): (f64, f64), attributes: &str, content: &str) -> fmt::Result {
    if content.is_empty() {
        return Ok(());
    }
    writeln!(f, r#"<text x="{x:.1}" y="{y:.1}"{attributes}>{}</text>"#, Escaped(content))
}

pub(super) struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let printable = self.0.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
        f.write_str(&printable.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        let labels = |values: &[f64], log| {
            Scale::new(values.iter().copied(), log).ticks.into_iter().map(tick_label).join(" ")
        };
        assert_eq!(labels(&[0.1, 0.93], false), "0 0.2 0.4 0.6 0.8 1");
        assert_eq!(labels(&[2400.0, f64::NAN], false), "0 500 1k 1.5k 2k 2.5k");
        assert_eq!(labels(&[0.0, 64.0, 4096.0], true), "10 100 1k 10k");
        assert_eq!(labels(&[], true), "1 10");
    }

    #[test]
    fn names_stay_text() {
        let panels =
            vec![Panel { title: String::new(), points: vec![vec![Point { x: 0.0, y: 1.0, error: 0.0 }]] }];
        let chart =
            Chart { title: "<script>&\u{1}".into(), series: vec![String::new()], panels, ..Chart::default() };
        let svg = Svg(&chart).to_string();
        assert!(svg.contains("&lt;script&gt;&amp; <") && !svg.contains("<script"));
    }
}
