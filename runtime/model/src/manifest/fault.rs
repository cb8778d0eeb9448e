//! Errors that show the manifest's line at fault.

use std::{fmt, ops::Range};

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report};

use super::FILE_NAME;
use crate::{BadInput, name::nearest, text::no_break_remedy};

/// Something wrong at one place in a manifest.
pub struct Fault(Box<MietteDiagnostic>);

impl Fault {
    /// `span` is where in the text the `cause` lies, and `help` is the remedy.
    pub fn new(cause: impl Into<String>, span: Range<usize>, help: impl Into<String>) -> Self {
        Self(Box::new(MietteDiagnostic::new(cause).with_label(LabeledSpan::underline(span)).with_help(help)))
    }

    pub(super) fn from_toml(error: &toml::de::Error) -> Self {
        let mut diagnostic = MietteDiagnostic::new(error.message());
        diagnostic.labels = error.span().map(|span| vec![LabeledSpan::underline(span)]);
        // Serde lists what was typed, then what it expected, each in backticks.
        let mut words = error.message().split('`').skip(1).step_by(2);
        if error.message().starts_with("unknown ")
            && let Some(near) = words.next().and_then(|typed| nearest(typed, words))
        {
            diagnostic.help = Some(format!("did you mean `{near}`?"));
        }
        Self(Box::new(diagnostic))
    }

    pub(super) fn render(mut self, text: &str) -> BadInput {
        let at = self.0.labels.iter().flatten().next().map_or(0, LabeledSpan::offset);
        self.0.help = self.0.help.take().or_else(|| no_break_remedy(text, at).map(Into::into));
        let report = Report::new(*self.0).with_source_code(NamedSource::new(FILE_NAME, text.to_owned()));
        let handler =
            GraphicalReportHandler::new_themed(GraphicalTheme::none()).with_wrap_lines(false).with_context_lines(1);
        let mut shown = String::new();
        match handler.render_report(&mut shown, report.as_ref()) {
            Ok(()) => BadInput::Invalid(shown.trim_start().trim_start_matches("x ").trim_end().to_owned()),
            Err(fmt::Error) => BadInput::Invalid(format!("{FILE_NAME}: {report}")),
        }
    }
}
