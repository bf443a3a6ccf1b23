//! The report as one HTML file, with no script and nothing from elsewhere.

use anyhow::Result;
use minijinja::{Environment, context};

use super::charts::{Axis, Chart, Series};
use super::{Results, Row, Section};

pub(super) fn render(results: &Results) -> Result<String> {
    let parts = results.sections.iter().map(|section| {
        let (summary, details) = (section.summary(), section.details());
        serde_json::json!({"section": section, "grids": Vec::from_iter(summary.into_iter().chain(details)), "bars": bars(section), "charts": charts(section)})
    });
    // The name's ending turns escaping on.
    let context = context! { title => results.title, notes => results.notes, parts => Vec::from_iter(parts) };
    Ok(Environment::new().render_named_str("page.html", include_str!("page.html"), context)?)
}

/// NDCG at the largest k, and its margin where it has one.
fn ndcg(row: &Row) -> (f64, f64) {
    (row.figures.ndcg().mean.into(), row.figures.ndcg().margin.max(0.0).into())
}

/// Each row's interval on one scale: its low end, its mean and its high end.
fn bars(section: &Section) -> Vec<[f64; 3]> {
    let ends = Vec::from_iter(
        section.rows.iter().map(ndcg).map(|(mean, margin)| [mean - margin, mean, mean + margin]),
    );
    let axis = Axis::over(ends.iter().flatten().copied(), false);
    ends.into_iter().map(|ends| ends.map(|end| axis.place(end))).collect()
}

fn charts(section: &Section) -> Vec<Chart> {
    let rows = || (1..).zip(&section.rows);
    let series = |number: usize, row: &Row, points| Series { row: number, name: row.method.clone(), points };
    let point = |row: &Row, x: Option<f64>| (x, ndcg(row).0, ndcg(row).1);
    let mut charts = Vec::new();
    if let Some(key) = &section.sweep {
        let mut swept =
            Vec::from_iter(section.rows.iter().filter_map(|row| Some(point(row, Some(row.x? as f64)))));
        swept.sort_by_key(|point| point.0.map(|x| x as i64));
        let levels = rows()
            .filter(|(_, row)| row.x.is_none() && row.usage.calls > 0)
            .map(|(n, row)| series(n, row, vec![(None, ndcg(row).0, 0.0)]));
        let all = [Series { row: 1, name: key.clone(), points: swept }].into_iter().chain(levels);
        charts.extend(Chart::new("The sweep", [key, "NDCG"], true, all.collect()));
    }

    let against = |name: &str, cost: fn(&Row) -> f64| {
        let paid = rows()
            .filter(|(_, row)| cost(row) > 0.0)
            .map(|(n, row)| series(n, row, vec![point(row, Some(cost(row)))]));
        Chart::new("Accuracy against cost", [name, "NDCG"], true, paid.collect())
    };
    charts.extend(against("seconds, with cached LLM answers free", |row| {
        (row.first.training_seconds + row.first.query_seconds).max(0.01)
    }));
    charts.extend(against("LLM tokens", |row| row.usage.tokens as f64));
    charts.extend(against("dollars", |row| row.dollars.unwrap_or_default()));

    let curves = || rows().flat_map(|(n, row)| row.curves.iter().map(move |curve| (n, row, curve)));
    for axes in std::collections::BTreeSet::from_iter(curves().map(|(.., curve)| &curve.axes)) {
        let alike = curves().filter(|(.., curve)| curve.axes == *axes);
        let lines = alike.map(|(n, row, curve)| {
            series(n, row, curve.points.iter().map(|&[x, y]| (Some(x.into()), y.into(), 0.0)).collect())
        });
        charts.extend(Chart::new("Learning curves", [&axes[0], &axes[1]], false, lines.collect()));
    }
    let trials = rows().filter_map(|(n, row)| {
        let figures = (1..)
            .zip(&row.tuned.as_ref()?.trials)
            .map(|(trial, &figure)| (Some(f64::from(trial)), figure.into(), 0.0));
        Some(series(n, row, figures.collect()))
    });
    charts.extend(Chart::new("Tuning", ["trial", "NDCG on validation data"], false, trials.collect()));
    charts
}
