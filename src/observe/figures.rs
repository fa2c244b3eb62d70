//! The eight observers that are numbers, and `observers.csv`.

use serde::Serialize;

use crate::fault::Place;
use crate::fault::site::Site;
use crate::outcome::{Comparison, Moments};
use crate::text::csv_cell;

pub const FILE: &str = "observers.csv";
const HEADER: &str = "tensor,run,shape,min,max,max_abs,mean_abs,rms,rmse,mae,equal_rate,non_finite\n";

/// One of a summary's `tensors`.
#[derive(Clone, Debug, Serialize)]
pub struct TensorFigures {
    pub tensor: String,
    /// Whether the model stores it, rather than computes it.
    pub stored: bool,
    pub shape: Vec<usize>,
    /// What its `.npy` files are called, if they were written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrays: Option<String>,
    pub golden: Figures,
    pub faulty: Figures,
}

/// A figure is `None` where there is no finite value to take it from.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Figures {
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub max_abs: Option<f64>,
    pub mean_abs: Option<f64>,
    pub rms: Option<f64>,
    pub rmse: Option<f64>,
    pub mae: Option<f64>,
    pub equal_rate: Option<f64>,
    pub non_finite: u64,
}

impl Figures {
    fn new(values: &Moments, error: &Moments, equal: u64) -> Self {
        let mean = |sum: f64, count: u64| (count > 0).then(|| sum / count as f64);
        let extreme = |value| (values.finite > 0).then_some(value);
        Self {
            min: extreme(values.min),
            max: extreme(values.max),
            max_abs: extreme(values.min.abs().max(values.max.abs())),
            mean_abs: mean(values.sum_abs, values.finite),
            rms: mean(values.sum_squares, values.finite).map(f64::sqrt),
            rmse: mean(error.sum_squares, error.finite).map(f64::sqrt),
            mae: mean(error.sum_abs, error.finite),
            equal_rate: mean(equal as f64, values.finite + values.non_finite),
            non_finite: values.non_finite,
        }
    }
}

impl TensorFigures {
    pub fn new(site: &Site, Comparison { golden, faulty, error, equal }: &Comparison) -> Self {
        let no_error = Moments { finite: golden.finite, ..Moments::default() };
        Self {
            tensor: site.name.clone(),
            stored: matches!(site.place, Place::Stored(_)),
            shape: site.shape.clone(),
            arrays: None,
            golden: Figures::new(golden, &no_error, golden.finite + golden.non_finite),
            faulty: Figures::new(faulty, error, *equal),
        }
    }

    /// As in `1x32x28x28`.
    pub fn shape_text(&self) -> String {
        self.shape.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
    }
}

pub fn csv(tensors: &[TensorFigures]) -> String {
    let mut text = String::from(HEADER);
    for tensor in tensors {
        for (run, figures) in [("golden", tensor.golden), ("faulty", tensor.faulty)] {
            let Figures { min, max, max_abs, mean_abs, rms, rmse, mae, equal_rate, non_finite } = figures;
            // `{:?}` writes every digit, with an exponent where that is shorter.
            let cell = |figure: Option<f64>| figure.map(|figure| format!("{figure:?}")).unwrap_or_default();
            let cells = [min, max, max_abs, mean_abs, rms, rmse, mae, equal_rate].map(cell).join(",");
            text += &format!("{},{run},{},{cells},{non_finite}\n", csv_cell(&tensor.tensor), tensor.shape_text());
        }
    }
    text
}
