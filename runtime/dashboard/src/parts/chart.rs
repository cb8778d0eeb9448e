//! Charts, as SVG that stretches to its place. Their words are HTML, so that those do not stretch.

use std::fmt::Write;

use jiff::Timestamp;
use maud::{Markup, html};

use super::words::relative;

const HEIGHT: f64 = 100.0;

pub struct Chart<'a> {
    pub title: &'a str,
    /// The one figure that sums it up, and what that is.
    pub headline: (String, &'a str),
    pub tone: &'a str,
    /// Evenly spaced, oldest first.
    pub points: Vec<(Timestamp, f64)>,
    pub show: &'a dyn Fn(f64) -> String,
}

impl Chart<'_> {
    pub fn render(&self, now: Timestamp) -> Markup {
        let Self { title, headline: (figure, meaning), tone, points, show } = self;
        let peak = points.iter().map(|(_, value)| *value).fold(0.0, f64::max);
        let (top, width) = (round_above(peak), points.len().saturating_sub(1).max(1));
        let mut line = String::new();
        for (x, (_, value)) in points.iter().enumerate() {
            _ = write!(line, "{x},{:.1} ", HEIGHT - value / top * HEIGHT);
        }
        let start = points.first().map(|(time, _)| relative(*time, now)).unwrap_or_default();
        html! {
            figure class={ "card chart " (if peak > 0.0 { tone } else { "quiet" }) } {
                figcaption { span { (title) } p { strong { (figure) } " " (meaning) } }
                div.plot {
                    @if peak > 0.0 { span.top aria-hidden="true" { (show(top)) } }
                    svg viewBox={ "0 0 " (width) " " (HEIGHT) } preserveAspectRatio="none" role="img"
                        aria-label={ (title) ": at most " (show(peak)) } {
                        path.grid d={ "M0 0H" (width) "M0 50H" (width) } {}
                        polygon.area points={ "0," (HEIGHT) " " (line) (width) "," (HEIGHT) } {}
                        polyline.line points=(line) {}
                        @for (x, (time, value)) in points.iter().enumerate().filter(|_| peak > 0.0) {
                            rect x=(x as f64 - 0.5) width="1" height=(HEIGHT) {
                                title { (show(*value)) " at " (time.strftime("%b %-d %H:%M:%S UTC").to_string()) }
                            }
                        }
                    }
                }
                div.axis aria-hidden="true" { span { (start) } span { "now" } }
            }
        }
    }
}

/// The least round number that is no less than `value`.
fn round_above(value: f64) -> f64 {
    if value <= 0.0 {
        return 1.0;
    }
    let power = 10_f64.powf(value.log10().floor());
    [1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0]
        .map(|step| step * power)
        .into_iter()
        .find(|top| *top >= value)
        .unwrap_or(10.0 * power)
}

/// A bar that covers the part of its track from `start` to `end`, each from 0 to 1.
pub fn span(start: f64, end: f64, tone: &str) -> Markup {
    let start = start.clamp(0.0, 0.99) * 100.0;
    let width = (end.clamp(0.0, 1.0) * 100.0 - start).max(1.0);
    html! {
        svg class={ "span " (tone) } aria-hidden="true" {
            rect x=(format!("{start:.2}%")) width=(format!("{width:.2}%")) height="100%" rx="2" {}
        }
    }
}
