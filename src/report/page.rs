//! The page: one file with its script, styles and data, which asks the network for nothing.

pub use super::page_data::TableOptions;
use super::page_data::{self, Extent};
use super::summary::Summary;
use crate::wire::json_writer::{With, Writer, compact};

const DEFAULT_UNIT_SCALE_FACTOR: f64 = 2.0;

/// Every page begins with this, so a file that does is an earlier page and may be replaced.
pub const SIGNATURE: &str =
    "<!doctype html><meta charset=\"utf-8\"><meta name=\"generator\" content=\"gpuwho\">";

/// The modules of `web/`, which `build.rs` has joined.
const SCRIPT: &str = include_str!(concat!(env!("OUT_DIR"), "/page.js"));

/// The flags that shape the page.
#[derive(Clone, Default, PartialEq)]
pub struct Options {
    /// `None` leaves it to the reader's system.
    pub is_dark: Option<bool>,
    pub smooth_seconds: f64,
    pub display_hz: f64,
    pub fit_axis: bool,
    pub no_exit_lines: bool,
    pub unit_scale_factor: Option<f64>,
    /// Empty for all.
    pub panels: Vec<String>,
}

/// Where a page gets its data.
#[derive(Clone, Copy, PartialEq)]
pub enum DataSource {
    /// The data stands in the page.
    Embedded,
    /// The page is live, and asks the server that it came from.
    Server,
}

/// All of a page but its data.
pub struct Frame {
    pub before_data: String,
    pub after_data: &'static str,
}

/// The data is an element's text, which Chromium reads in two thirds of the time of a script's.
pub fn frame(options: &Options, source: DataSource) -> Frame {
    let settings = With(|out: &mut Writer| write_options(out, options, source));
    let connect_policy = match source {
        DataSource::Embedded => "",
        DataSource::Server => "; connect-src 'self'",
    };
    let before_data = [
        SIGNATURE,
        "\n<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; ",
        "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:",
        connect_policy,
        "\">\n<style>\n",
        include_str!("web/page.css"),
        include_str!("web/overlays.css"),
        "</style>\n",
        include_str!("web/page.html"),
        "<script type=\"application/json\" id=\"options\">",
        &compact(&settings),
        "</script>\n<script>\n\"use strict\";{\n",
        SCRIPT,
        "}</script>\n<div hidden id=\"data\">",
    ];
    Frame {
        before_data: before_data.concat(),
        after_data: "</div>\n",
    }
}

fn write_options(out: &mut Writer, options: &Options, source: DataSource) {
    let unit_scale_factor = options
        .unit_scale_factor
        .unwrap_or(DEFAULT_UNIT_SCALE_FACTOR);
    out.object(&[
        ("isLive", &(source == DataSource::Server)),
        ("isDark", &options.is_dark),
        ("smoothSeconds", &options.smooth_seconds),
        ("displayHz", &options.display_hz),
        ("fitAxis", &options.fit_axis),
        ("exitLines", &!options.no_exit_lines),
        ("unitScaleFactor", &unit_scale_factor),
        ("panels", &options.panels),
    ]);
}

pub fn data(summary: &Summary<'_>, tables: TableOptions) -> String {
    let json = compact(&With(|out: &mut Writer| {
        page_data::write(out, summary, Extent::Everything, Some(tables))
    }));
    // The writer has escaped `<`, and this is HTML's other special character. A copy of a large
    // page is avoided where possible.
    if json.contains('&') {
        json.replace('&', "\\u0026")
    } else {
        json
    }
}
