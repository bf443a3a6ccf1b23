//! Lays out a chart in a box of 100 by 100, for the page to draw.

use serde::Serialize;

const TICKS: f64 = 5.0;

#[derive(Serialize)]
pub struct Series {
    /// The number of its row in the table, which gives it its colour.
    pub row: usize,
    pub name: String,
    /// Each an x, a y and the margin of y. A series with no x is a level.
    pub points: Vec<(Option<f64>, f64, f64)>,
}

#[derive(Serialize)]
pub struct Chart {
    title: String,
    axes: [String; 2],
    /// Of each axis: positions and labels.
    ticks: [Vec<(f64, String)>; 2],
    series: Vec<Series>,
}

pub struct Axis {
    low: f64,
    high: f64,
    log: bool,
}

impl Axis {
    pub fn over(values: impl Iterator<Item = f64>, log: bool) -> Self {
        let values =
            values.map(|value| if log { value.log10() } else { value }).filter(|value| value.is_finite());
        let (low, high) =
            values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let pad = 0.07 * if high > low { high - low } else { high.abs().max(0.01) };
        Self { low: low - pad, high: high + pad, log }
    }

    pub fn place(&self, value: f64) -> f64 {
        let share = (if self.log { value.log10() } else { value } - self.low) / (self.high - self.low);
        (1e4 * share).round() / 100.0
    }

    /// At round numbers.
    fn ticks(&self) -> Vec<(f64, String)> {
        let round = |powers: std::ops::RangeInclusive<i32>, digits: &'static [f64]| {
            powers.flat_map(move |power| digits.iter().map(move |digit| digit * 10f64.powi(power)))
        };
        let values: Vec<f64> = if self.log {
            round(-4..=12, if self.high - self.low > 2.0 { &[1.0] } else { &[1.0, 2.0, 5.0] }).collect()
        } else {
            let step = round(-6..=12, &[1.0, 2.0, 5.0])
                .find(|step| step * TICKS >= self.high - self.low)
                .unwrap_or(1.0);
            (0..=TICKS as i32).map(|n| ((self.low / step).ceil() + f64::from(n)) * step).collect()
        };
        let ticks = values
            .into_iter()
            .map(|value| (self.place(value), ((value * 1e6).round() / 1e6 + 0.0).to_string()));
        ticks.filter(|tick| (0.0..=100.0).contains(&tick.0)).collect()
    }
}

impl Chart {
    /// `None` where there is nothing to draw.
    pub fn new(title: &str, axes: [&str; 2], log_x: bool, mut series: Vec<Series>) -> Option<Self> {
        let points = || series.iter().flat_map(|series| &series.points);
        points().find(|point| point.0.is_some())?;
        let x = Axis::over(points().filter_map(|point| point.0), log_x);
        // Within one power of ten, a log scale may have no round number to mark.
        let x =
            if x.high - x.low < 1.0 { Axis::over(points().filter_map(|point| point.0), false) } else { x };
        let y = Axis::over(points().flat_map(|point| [point.1 - point.2, point.1 + point.2]), false);
        for point in series.iter_mut().flat_map(|series| &mut series.points) {
            *point = (
                point.0.map(|at| x.place(at)),
                y.place(point.1),
                y.place(point.1 + point.2) - y.place(point.1),
            );
        }
        Some(Self {
            title: title.to_owned(),
            axes: axes.map(String::from),
            ticks: [x.ticks(), y.ticks()],
            series,
        })
    }
}
