//! An SVG picture that fits any width of page, and keeps its text readable.
//!
//! Shapes lie in an inner picture, which stretches sideways only. Text lies in the outer one, at
//! percentages of the width, and so never scales. Rectangles of one colour share a path, which
//! takes a quarter of the bytes of an element for each.

use std::collections::BTreeMap;

use crate::output::html::escape;
use crate::text::nanoseconds;

pub const COMPUTE: &str = "#6c9fd8";
pub const COMMUNICATION: &str = "#eb9534";
pub const WAITING: &str = "#fadfb8";
pub const COPY: &str = "#3f9c84";
pub const IDLE: &str = "#e4e7eb";
pub const INK: &str = "#14181f";
pub const HOST: &str = "#9b1fc4";
pub const MARK: &str = "#c2300d";

pub const TEXT_HEIGHT: usize = 14;

#[derive(Clone, Copy)]
pub struct Rectangle {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
}

impl Rectangle {
    pub fn outline(self) -> String {
        let Self {
            x,
            y,
            width,
            height,
        } = self;
        format!("M{x} {y}h{width}v{height}h-{width}z")
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Emphasis {
    /// Hidden on a narrow page.
    Minor,
    Plain,
    Marked,
}

impl Emphasis {
    pub fn marked_if(is_marked: bool) -> Self {
        if is_marked { Self::Marked } else { Self::Plain }
    }

    fn attribute(self) -> &'static str {
        match self {
            Self::Minor => r#" class="minor""#,
            Self::Plain => "",
            Self::Marked => r#" class="marked""#,
        }
    }
}

pub struct Plot {
    /// In units of the caller's choice.
    width: usize,
    /// In pixels.
    height: usize,
    /// By colour.
    fills: BTreeMap<String, String>,
    /// Drawn over the fills.
    shapes: String,
    labels: String,
}

impl Plot {
    pub fn new(width: usize, height: usize) -> Self {
        Self {
            width,
            height,
            fills: BTreeMap::new(),
            shapes: String::new(),
            labels: String::new(),
        }
    }

    pub fn fill(&mut self, colour: &str, rectangle: Rectangle) {
        if rectangle.width > 0 && rectangle.height > 0 {
            // A fill closes its path anyway, and a page may have fifty thousand.
            let outline = rectangle.outline();
            *self.fills.entry(colour.to_owned()).or_default() += outline.trim_end_matches('z');
        }
    }

    /// A colour for each unit of the width, from the left.
    pub fn fill_row(&mut self, colours: &[impl AsRef<str>], y: usize, height: usize) {
        let mut x = 0;
        for run in colours.chunk_by(|a, b| a.as_ref() == b.as_ref()) {
            let width = run.len();
            let rectangle = Rectangle {
                x,
                y,
                width,
                height,
            };
            self.fill(run[0].as_ref(), rectangle);
            x += width;
        }
    }

    /// `path` is in the language of SVG's paths, and `thickness` in pixels.
    pub fn stroke(&mut self, colour: &str, thickness: f64, path: &str) {
        self.shapes += &format!(
            r#"<path fill="none" stroke="{colour}" stroke-width="{thickness}" d="{path}"/>"#
        );
    }

    /// Shown while the pointer rests on the rectangle.
    pub fn tooltip(&mut self, rectangle: Rectangle, text: &str) {
        let outline = rectangle.outline();
        let text = escape(text);
        self.shapes +=
            &format!(r##"<path fill="#0000" d="{outline}"><title>{text}</title></path>"##);
    }

    /// In the left margin, centred on `y`.
    pub fn label_row(&mut self, y: usize, text: &str, emphasis: Emphasis) {
        self.label("-6", y + 4, "end", text, emphasis);
    }

    /// An arrow in the right margin, centred on `y`.
    pub fn mark_row(&mut self, y: usize) {
        self.label("100%", y + 4, "start", "◀", Emphasis::Marked);
    }

    /// Below the picture, and centred on `x` unless that is one of its ends.
    pub fn label_column(&mut self, x: f64, text: &str, emphasis: Emphasis) {
        let percent = 100.0 * x / self.width as f64;
        let anchor = match percent {
            ..=0.0 => "start",
            100.0.. => "end",
            _ => "middle",
        };
        let baseline = self.height + TEXT_HEIGHT;
        self.label(&format!("{percent:.1}%"), baseline, anchor, text, emphasis);
    }

    pub fn time_axis(&mut self, length_ns: f64) {
        for quarter in 0..=4 {
            let share = f64::from(quarter) / 4.0;
            let emphasis = match quarter {
                1 | 3 => Emphasis::Minor,
                _ => Emphasis::Plain,
            };
            let time = nanoseconds(share * length_ns);
            self.label_column(share * self.width as f64, &time, emphasis);
        }
    }

    fn label(&mut self, x: &str, y: usize, anchor: &str, text: &str, emphasis: Emphasis) {
        let class = emphasis.attribute();
        let text = escape(text);
        self.labels +=
            &format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}"{class}>{text}</text>"#);
    }

    /// `description` is for those who cannot see it. A picture without labels gets no margins.
    pub fn finish(self, description: &str) -> String {
        let Self { width, height, .. } = self;
        let mut class = r#" class="flush""#;
        let mut outer_height = height;
        if !self.labels.is_empty() {
            class = "";
            outer_height += TEXT_HEIGHT + 6;
        }
        let mut html = format!(
            "<figure{class}><svg height=\"{outer_height}\" role=\"img\" aria-label=\"{}\">\
             <svg viewBox=\"0 0 {width} {height}\" height=\"{height}\" \
             preserveAspectRatio=\"none\">\n",
            escape(description)
        );
        for (colour, path) in &self.fills {
            html += &format!("<path fill=\"{colour}\" d=\"{path}\"/>\n");
        }
        html + &self.shapes + "</svg>" + &self.labels + "</svg></figure>\n"
    }
}
