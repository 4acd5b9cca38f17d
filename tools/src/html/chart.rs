//! Line charts as SVG. The vertical axis is logarithmic, since filters act by factors.

use maud::{Markup, html};

const WIDTH: f64 = 540.0;
const HEIGHT: f64 = 300.0;
const LEFT: f64 = 70.0;
const RIGHT: f64 = WIDTH - 18.0;
const TOP: f64 = 34.0;
const BOTTOM: f64 = HEIGHT - 44.0;
const COLORS: [&str; 4] = ["#3b74d9", "#1b9e77", "#d9772b", "#9157c9"];
const GREY: &str = "#8a93a3";

pub struct Series {
    pub name: String,
    /// Points that a logarithmic axis cannot show, at zero, are left out.
    pub points: Vec<(f64, f64)>,
    /// A line to compare with is dashed and grey.
    pub is_reference: bool,
}

pub struct Chart<'a> {
    pub x_title: &'a str,
    pub y_title: &'a str,
    pub series: Vec<Series>,
    /// One point to ring and name.
    pub mark: Option<(&'a str, (f64, f64))>,
}

/// A round distance between ticks, such that about five reach `max`.
fn tick_step(max: f64) -> f64 {
    let magnitude = 10f64.powf((max / 5.0).log10().floor());
    let steps = [1.0, 2.0, 5.0].map(|step| step * magnitude);
    steps.into_iter().find(|step| max / step <= 7.0).unwrap_or(10.0 * magnitude)
}

fn tick_label(value: f64) -> String {
    match value >= 1000.0 {
        true => crate::units::count(value.round() as u64),
        false => format!("{value:.8}").trim_end_matches('0').trim_end_matches('.').into(),
    }
}

impl Chart<'_> {
    pub fn render(mut self) -> Markup {
        for series in &mut self.series {
            series.points.retain(|&(_, y)| y > 0.0);
        }
        let points = || self.series.iter().flat_map(|series| &series.points);
        let x_max =
            points().map(|point| point.0).filter(|&x| x > 0.0).reduce(f64::max).unwrap_or(1.0);
        let decades = || points().map(|point| point.1.log10());
        let low = decades().reduce(f64::min).unwrap_or(0.0).floor();
        let high = decades().fold(low + 1.0, f64::max).ceil();

        let round = |pixels: f64| (pixels * 10.0).round() / 10.0;
        let x = |value: f64| round(LEFT + (RIGHT - LEFT) * value / x_max);
        let y = |value: f64| round(BOTTOM - (BOTTOM - TOP) * (value.log10() - low) / (high - low));
        let step = tick_step(x_max);
        let x_ticks = (0..=(x_max / step) as u32).map(|tick| f64::from(tick) * step);
        let y_ticks = (low as i32..=high as i32).map(|decade| 10f64.powi(decade));
        let legend_step = (RIGHT - LEFT) / self.series.len() as f64;

        html! {
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" font-size="12" fill="currentColor"
                aria-label={ (self.y_title) " against " (self.x_title) } {
                @for tick in y_ticks {
                    line x1=(LEFT) x2=(RIGHT) y1=(y(tick)) y2=(y(tick)) stroke=(GREY) opacity="0.3" {}
                    text x=(LEFT - 6.0) y=(y(tick) + 4.0) text-anchor="end" { (tick_label(tick)) }
                }
                @for tick in x_ticks {
                    line x1=(x(tick)) x2=(x(tick)) y1=(BOTTOM) y2=(BOTTOM + 4.0) stroke=(GREY) {}
                    text x=(x(tick)) y=(BOTTOM + 18.0) text-anchor="middle" { (tick_label(tick)) }
                }
                text x=((LEFT + RIGHT) / 2.0) y=(HEIGHT - 6.0) text-anchor="middle" { (self.x_title) }
                text transform={ "translate(11 " ((TOP + BOTTOM) / 2.0) ") rotate(-90)" }
                    text-anchor="middle" { (self.y_title) }
                @for (number, series) in self.series.iter().enumerate() {
                    @let color = if series.is_reference { GREY } else { COLORS[number % COLORS.len()] };
                    @let legend = LEFT + legend_step * number as f64;
                    g stroke=(color) stroke-width="2" fill="none"
                        stroke-dasharray=[series.is_reference.then_some("5 3")] {
                        line x1=(legend) x2=(legend + 18.0) y1="12" y2="12" {}
                        polyline points={ @for &(a, b) in &series.points { (x(a)) "," (y(b)) " " } } {}
                    }
                    text x=(legend + 24.0) y="16" { (series.name) }
                    @for &(a, b) in series.points.iter().filter(|_| !series.is_reference) {
                        circle cx=(x(a)) cy=(y(b)) r="3" fill=(color) {
                            title { (crate::units::number(a)) ": " (crate::units::number(b)) }
                        }
                    }
                }
                @if let Some((name, (a, b))) = self.mark.filter(|(_, point)| point.1 > 0.0) {
                    circle cx=(x(a)) cy=(y(b)) r="7" fill="none" stroke="currentColor" stroke-width="2" {}
                    text x=(x(a) + 4.0) y=(y(b) - 12.0) font-weight="600"
                        text-anchor=(if x(a) < RIGHT - 40.0 { "start" } else { "end" }) { (name) }
                }
            }
        }
    }
}
