//! What a row of the table of figures can say, and the values that it yields.

use super::gpu::Gpu;
use super::panel::{Metric, Unit};
use crate::units::Bytes;

/// One fact about a GPU or a process, and its name in each output that has it. `Get` is the type of
/// the function that finds its value.
pub struct Figure<Get> {
    /// The help text of its column and of its metric.
    pub title: &'static str,
    pub unit: Unit,
    pub get: Get,
    pub json_key: Option<&'static str>,
    /// Its column's name in `gpuwho gpus` or `ps`, followed by aliases. The JSON key is an alias
    /// too.
    pub column_names: &'static [&'static str],
    /// Its name in Prometheus, after `gpuwho_`.
    pub metric_name: Option<&'static str>,
    /// The name of the Prometheus label that holds the variant, or each label of a
    /// [`FigureValue::Labelled`]. Empty if the metric has no such label.
    pub label_name: &'static str,
    /// Distinguishes it from the other figures that share its panel or metric.
    pub variant: &'static str,
    /// The panel of the page that it is recorded for.
    pub panel: Option<Metric>,
    /// The most that it can be, which a panel draws as a line.
    pub ceiling: Option<Get>,
    /// A recording leaves it out for as long as it has always been zero.
    pub is_sparse: bool,
    /// Its key among the live view's averages. For a [`FigureValue::Labelled`] this is a prefix,
    /// to which each label is appended.
    pub average_key: Option<&'static str>,
}

/// A row of the table of a GPU's figures.
pub type GpuFigure = Figure<fn(&Gpu) -> FigureValue>;

impl<Get: Copy> Figure<Get> {
    pub const fn new(title: &'static str, unit: Unit, get: Get) -> Self {
        Figure {
            title,
            unit,
            get,
            json_key: None,
            column_names: &[],
            metric_name: None,
            label_name: "",
            variant: "",
            panel: None,
            ceiling: None,
            is_sparse: matches!(unit, Unit::Switch),
            average_key: None,
        }
    }

    pub const fn json(self, key: &'static str) -> Self {
        Figure {
            json_key: Some(key),
            ..self
        }
    }

    pub const fn column(self, column_names: &'static [&'static str]) -> Self {
        Figure {
            column_names,
            ..self
        }
    }

    pub const fn metric(self, name: &'static str) -> Self {
        Figure {
            metric_name: Some(name),
            ..self
        }
    }

    pub const fn label(self, label_name: &'static str) -> Self {
        Figure { label_name, ..self }
    }

    pub const fn variant(self, variant: &'static str) -> Self {
        Figure { variant, ..self }
    }

    pub const fn panel(self, panel: Metric) -> Self {
        Figure {
            panel: Some(panel),
            ..self
        }
    }

    pub const fn up_to(self, ceiling: Get) -> Self {
        Figure {
            ceiling: Some(ceiling),
            ..self
        }
    }

    pub const fn sparse(self) -> Self {
        Figure {
            is_sparse: true,
            ..self
        }
    }

    pub const fn average(self, key: &'static str) -> Self {
        Figure {
            average_key: Some(key),
            ..self
        }
    }
}

impl GpuFigure {
    /// The numbers that are known for this GPU. A single number is labelled with the variant, and
    /// the numbers of a record with the names of its fields.
    pub fn numbers(&self, gpu: &Gpu) -> Vec<Labelled> {
        let ceiling = match self.unit {
            Unit::Percent => Some(100.0),
            _ => self.ceiling.and_then(|ceiling| ceiling(gpu).number()),
        };
        match (self.get)(gpu) {
            FigureValue::Labelled(numbers) => numbers,
            FigureValue::Record(fields) => fields
                .iter()
                .filter_map(|(name, value)| Some(Labelled::new(name, value.number()?)))
                .collect(),
            value => Vec::from_iter(value.number().map(|number| Labelled {
                label: self.variant.into(),
                number,
                ceiling,
            })),
        }
    }
}

/// The value of a figure, in a form that every output can write.
#[derive(Debug, PartialEq)]
pub enum FigureValue {
    Unknown,
    Flag(bool),
    /// Kept apart from a real number, which could not hold every count of bytes exactly.
    Whole(u64),
    Real(f64),
    Text(String),
    List(Vec<FigureValue>),
    Record(Vec<(&'static str, FigureValue)>),
    /// One number for each of a GPU's sensors, engines or the like.
    Labelled(Vec<Labelled>),
}

/// One of several numbers of a figure.
#[derive(Debug, PartialEq)]
pub struct Labelled {
    pub label: String,
    pub number: f64,
    pub ceiling: Option<f64>,
}

impl Labelled {
    pub fn new(label: &str, number: f64) -> Labelled {
        Labelled {
            label: label.into(),
            number,
            ceiling: None,
        }
    }
}

impl FigureValue {
    pub fn number(&self) -> Option<f64> {
        match *self {
            FigureValue::Flag(flag) => Some(f64::from(flag)),
            FigureValue::Whole(number) => Some(number as f64),
            FigureValue::Real(number) => Some(number),
            _ => None,
        }
    }
}

macro_rules! values_from {
    ($($source:ty => $convert:expr,)*) => {$(
        impl From<$source> for FigureValue {
            fn from(source: $source) -> FigureValue {
                $convert(source)
            }
        }
    )*};
}

values_from! {
    bool => FigureValue::Flag,
    u8 => |number: u8| FigureValue::Whole(number.into()),
    u32 => |number: u32| FigureValue::Whole(number.into()),
    u64 => FigureValue::Whole,
    usize => |number| FigureValue::Whole(number as u64),
    Bytes => |size: Bytes| FigureValue::Whole(size.0),
    f64 => FigureValue::Real,
    &str => |text: &str| FigureValue::Text(text.into()),
    String => FigureValue::Text,
}

impl<T: Into<FigureValue>> From<Option<T>> for FigureValue {
    fn from(source: Option<T>) -> FigureValue {
        source.map_or(FigureValue::Unknown, T::into)
    }
}

impl FromIterator<FigureValue> for FigureValue {
    fn from_iter<I: IntoIterator<Item = FigureValue>>(items: I) -> FigureValue {
        FigureValue::List(items.into_iter().collect())
    }
}

impl FromIterator<Labelled> for FigureValue {
    fn from_iter<I: IntoIterator<Item = Labelled>>(numbers: I) -> FigureValue {
        FigureValue::Labelled(numbers.into_iter().collect())
    }
}
