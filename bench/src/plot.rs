//! One SVG plot for each benchmark: lines over a sweep, or bars for a single figure.

use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;

use crate::Result;
use crate::catalogue::Sweep;
use crate::results::{Row, spell};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const FONT: (&str, u32) = ("sans-serif", 16);
const GRID: RGBColor = RGBColor(225, 225, 225);

/// From Okabe and Ito's palette, which color-blind readers can tell apart.
fn color(library: usize) -> RGBColor {
    let (red, green, blue) = [(213, 94, 0), (0, 114, 178), (0, 158, 115), (204, 121, 167), (0, 0, 0)][library % 5];
    RGBColor(red, green, blue)
}

pub fn draw(file: &Path, conduit: &str, labels: &[String], rows: &[Row]) -> Result<()> {
    let point = rows[0].point;
    let summaries = || rows.iter().flat_map(|row| (0..labels.len()).filter_map(|library| row.summary(library)));
    let Some(most) = summaries().map(|summary| summary.most).reduce(f64::max) else { return Ok(()) };
    let least = summaries().map(|summary| summary.least).fold(most, f64::min);
    let title = match point.benchmark.sweep {
        Sweep::Ranks(_) => format!("{} ({conduit})", point.benchmark.title),
        _ => format!("{} ({conduit}, {} ranks)", point.benchmark.title, point.ranks),
    };
    let height = if rows.len() == 1 { 120 + 40 * labels.len() as u32 } else { 420 };
    let page = SVGBackend::new(file, (680, height)).into_drawing_area();
    page.fill(&WHITE)?;
    let area = page.margin(10, 10, 10, 20).titled(&title, (FONT.0, 20))?;
    let unit = format!("{} (less is better)", point.benchmark.unit);
    match rows {
        [row] => bars(&area, labels, row, &unit, most)?,
        _ => lines(&area, labels, rows, &unit, least, most)?,
    }
    Ok(page.present()?)
}

/// Logarithmic, with a whisker from each figure's least to its most.
fn lines(area: &Area<'_>, labels: &[String], rows: &[Row], unit: &str, least: f64, most: f64) -> Result<()> {
    let sweep = rows[0].point.benchmark.sweep;
    let mut chart =
        ChartBuilder::on(area).margin_top(10).x_label_area_size(45).y_label_area_size(85).build_cartesian_2d(
            (0..rows.len() - 1).into_segmented(),
            (10f64.powf(least.max(1e-3).log10().floor())..most * 4.0).log_scale(),
        )?;
    let parameter = |position: &SegmentValue<usize>| match position {
        SegmentValue::CenterOf(index) if *index < rows.len() => sweep.spell(rows[*index].point.parameter),
        _ => String::new(),
    };
    let mut mesh = chart.configure_mesh();
    mesh.disable_x_mesh()
        .bold_line_style(GRID)
        .light_line_style(TRANSPARENT)
        .max_light_lines(1)
        .label_style(FONT)
        .y_labels(8);
    mesh.x_desc(sweep.quantity()).x_label_formatter(&parameter).y_desc(unit).y_label_formatter(&tick).draw()?;
    for (library, label) in labels.iter().enumerate() {
        let style = color(library).stroke_width(2);
        let summaries: Vec<_> = (rows.iter().enumerate())
            .filter_map(|(index, row)| Some((SegmentValue::CenterOf(index), row.summary(library)?)))
            .collect();
        if summaries.is_empty() {
            continue;
        }
        let whiskers =
            summaries.iter().map(|(x, y)| PathElement::new([(x.clone(), y.least), (x.clone(), y.most)], style.color));
        chart.draw_series(whiskers)?;
        let medians = summaries.into_iter().map(|(x, y)| (x, y.median));
        let line = chart.draw_series(LineSeries::new(medians, style.filled()).point_size(3))?;
        line.label(label).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    Ok(legend.position(SeriesLabelPosition::UpperLeft).label_font(FONT).background_style(WHITE.mix(0.8)).draw()?)
}

fn bars(area: &Area<'_>, labels: &[String], row: &Row, unit: &str, most: f64) -> Result<()> {
    let mut chart = ChartBuilder::on(area)
        .margin_top(10)
        .x_label_area_size(45)
        .build_cartesian_2d(0.0..most.max(1e-3) * 1.5, labels.len() as f64..0.0)?;
    let mut mesh = chart.configure_mesh();
    mesh.disable_mesh().label_style(FONT).x_labels(6).x_desc(unit).x_label_formatter(&tick).draw()?;
    for (library, label) in labels.iter().enumerate() {
        let Some(summary) = row.summary(library) else { continue };
        let top = library as f64;
        chart.draw_series([Rectangle::new(
            [(0.0, top + 0.15), (summary.median, top + 0.85)],
            color(library).filled(),
        )])?;
        let text = format!("{label}: {}", spell(summary.median));
        chart.draw_series([Text::new(text, (summary.median + most * 0.02, top + 0.35), FONT)])?;
    }
    Ok(())
}

fn tick(&figure: &f64) -> String {
    let (scale, suffix) =
        [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|unit| figure >= unit.0 * 0.9999).unwrap_or((1.0, ""));
    format!("{}{suffix}", (figure / scale * 1000.0).round() / 1000.0)
}
