//! XGBoost's model as `save_model` writes it, in JSON or in UBJSON.

mod json;
mod rewrite;
mod schema;
mod tree;

pub use self::rewrite::{rewrite, rewrite_binary};
use self::schema::{CategoryColumn, Estimator, Learner, LearnerParameters, SavedModel};
use super::{ReadForest, numbered_classes, same_lengths};
use crate::error::Built;
use crate::limits;
use crate::model::forest::{Categories, Draft, DraftTree, Intake, Link, Pipeline, Recipe, RecipeStage, Unseen};

/// The newest version of XGBoost whose predictions have been compared with ours.
const NEWEST: [u32; 2] = [3, 4];

pub fn recognises(text: &str) -> bool {
    text.trim_start().starts_with('{')
}

/// Whether the file is XGBoost's binary JSON, in which a key is a length marker and a length rather than a quote.
pub fn is_binary(bytes: &[u8]) -> bool {
    matches!(bytes, [b'{', b'L' | b'l' | b'I' | b'i' | b'U', ..])
}

pub fn read(text: &str) -> Built<ReadForest> {
    super::require_to_parse(text.len())?;
    read_json(&json::from_text(text))
}

pub fn read_binary(bytes: &[u8]) -> Built<ReadForest> {
    super::require_to_parse(bytes.len())?;
    read_json(&json::from_binary(bytes)?)
}

fn read_json(text: &str) -> Built<ReadForest> {
    let SavedModel { learner, version } = serde_json::from_str(text).map_err(|error| {
        format!("not a whole XGBoost model: {error}; save it with save_model, not dump_model or save_config")
    })?;
    let (booster, parameters, model) = (&learner.gradient_booster, &learner.learner_model_param, learner.model());
    if booster.name != if booster.gbtree.is_some() { "dart" } else { "gbtree" } {
        return Err(format!("the booster {:?} is not supported, only the trees of gbtree and dart", booster.name));
    }
    learner.refuse_unknown_fields()?;
    let mut warnings = Vec::new();
    let version = [0, 1].map(|part| version.get(part).copied().unwrap_or_default());
    if version > NEWEST {
        let [major, minor] = NEWEST;
        warnings.push(format!("XGBoost is checked up to {major}.{minor}, and this model is newer; compare `predict`"));
    }

    let targets = parameters.num_target.as_deref().map_or(Ok(1), |text| count("num_target", text))?;
    let sums = count("num_class", &parameters.num_class)?.max(targets);
    let sums = Draft::within(sums, limits::FOREST_OUTPUTS, "classes or outputs")?;
    let (mut link, classes) = meaning(&learner.objective.name, sums)?;
    if learner.objective.name == "reg:quantileerror" && sums > 1 && version >= [3, 4] {
        Draft::within(sums, limits::SORTED_OUTPUTS, "quantiles")?;
        link = Link::Sorted;
    }

    let weights = learner.tree_weights();
    let stated =
        model.gbtree_model_param.get("num_trees").map_or(Ok(model.trees.len()), |text| count("num_trees", text))?;
    same_lengths(stated, &[("trees", model.trees.len()), ("tree_info", model.tree_info.len())])?;
    if !weights.is_empty() {
        same_lengths(stated, &[("weight_drop", weights.len())])?;
    }
    let in_use = trees_in_use(&learner, sums, &mut warnings)?;
    let mut set_words = 0;
    let trees = (model.trees.iter().zip(&model.tree_info).take(in_use).enumerate())
        .map(|(number, (tree, &sum))| {
            let nodes = tree.nodes(number, weights.get(number).copied().unwrap_or(1.0), &mut set_words);
            Ok(DraftTree { nodes: nodes.map_err(|cause| format!("tree {number}: {cause}"))?, root: 0, sum })
        })
        .collect::<Built<_>>()?;

    let estimator: Estimator = match learner.attributes.get("scikit_learn") {
        Some(text) => serde_json::from_str(&json::from_text(text))
            .map_err(|error| format!("the attribute scikit_learn is damaged: {error}"))?,
        None => Estimator::default(),
    };
    let features = Draft::within(count("num_feature", &parameters.num_feature)?, limits::FOREST_FEATURES, "features")?;
    let intake = intake(&learner, estimator.missing, features)?;
    if let Some(first) = learner.feature_types.iter().position(|kind| kind == "c").filter(|_| version < [3, 1]) {
        let name = intake.names.get(first).map_or(first.to_string(), |name| crate::text::excerpt(name));
        warnings.push(format!(
            "XGBoost stores its categories only from version 3.1, so column {name} and the others of categories must \
             hold their codes (pandas' .cat.codes), not their values"
        ));
    }
    let label = |label: &serde_json::Value| label.as_str().map_or_else(|| label.to_string(), str::to_owned);
    let classes = classes.map(|count| match &estimator.classes_ {
        labels if labels.len() == count => labels.iter().map(label).collect(),
        _ => numbered_classes(count),
    });
    let start = margins(parameters, sums, link)?;
    let forest = Draft { trees, features, intake, classes, leaf_width: 1, start, scale: 1.0, link }.finish()?;
    Ok(ReadForest { forest, warnings })
}

fn count(key: &str, text: &str) -> Built<usize> {
    text.parse().map_err(|_| format!("{key} is {text:?}, which is not a count"))
}

/// An objective's link, and its number of classes if it classifies.
fn meaning(objective: &str, sums: usize) -> Built<(Link, Option<usize>)> {
    Ok(match objective {
        "binary:logistic" if sums == 1 => (Link::Sigmoid, Some(2)),
        "multi:softprob" | "multi:softmax" => (Link::Softmax, Some(sums)),
        "binary:logistic" | "reg:logistic" => (Link::Sigmoid, None),
        "count:poisson" | "reg:gamma" | "reg:tweedie" | "survival:cox" | "survival:aft" => (Link::Exp, None),
        "reg:squarederror"
        | "reg:linear"
        | "reg:squaredlogerror"
        | "reg:pseudohubererror"
        | "reg:absoluteerror"
        | "reg:quantileerror"
        | "binary:logitraw"
        | "rank:pairwise"
        | "rank:ndcg"
        | "rank:map" => (Link::Identity, None),
        _ => return Err(format!("the objective {objective:?} is not supported (see docs/forests.md)")),
    })
}

/// The base margin that each sum starts from. The file gives it after the link function, except for softmax.
fn margins(parameters: &LearnerParameters, sums: usize, link: Link) -> Built<Vec<f32>> {
    let text = &parameters.base_score;
    let wrong = || format!("base_score is {text:?}, but must be one number or one for each of {sums} outputs");
    let scores = text.trim_matches(['[', ']']).split(',').map(|score| score.trim().parse::<f32>());
    let scores = scores.collect::<Result<Vec<_>, _>>().map_err(|_| wrong())?;
    if ![1, sums].contains(&scores.len()) {
        return Err(wrong());
    }
    let margin = |score: f32| match link {
        Link::Sigmoid => -(1.0 / score - 1.0).ln(),
        Link::Exp => score.ln(),
        Link::Identity | Link::Softmax | Link::Sorted => score,
    };
    Ok(scores.into_iter().cycle().take(sums).map(margin).collect())
}

/// The number of trees that predict. After early stopping, XGBoost's scikit-learn estimators leave out the later trees.
/// A plain booster uses all.
fn trees_in_use(learner: &Learner, sums: usize, warnings: &mut Vec<String>) -> Built<usize> {
    let model = learner.model();
    let Some(best) = learner.attributes.get("best_iteration") else { return Ok(model.trees.len()) };
    let rounds = count("best_iteration", best).map(|best| best.saturating_add(1));
    let end = match (rounds, &model.iteration_indptr[..], model.gbtree_model_param.get("num_parallel_tree")) {
        (Ok(rounds), [], Some(parallel)) => {
            Some(rounds.saturating_mul(sums).saturating_mul(count("num_parallel_tree", parallel)?))
        }
        (Ok(rounds), starts, _) => starts.get(rounds).copied(),
        (Err(_), ..) => None,
    };
    let end = end.filter(|&end| end <= model.trees.len());
    if learner.attributes.contains_key("scikit_learn") {
        return end
            .ok_or(format!("the trees of best_iteration {best} are not marked; save it with XGBoost 1.7 or later"));
    }
    if end.is_some_and(|end| end < model.trees.len()) {
        warnings.push(format!(
            "all trees are used, as by Booster.predict; to stop at best_iteration {best}, save the estimator itself or \
             booster[:booster.best_iteration + 1]"
        ));
    }
    Ok(model.trees.len())
}

/// How a table's columns become the model's features. `missing` is the number that stands for a missing value, if it is
/// not NaN.
fn intake(learner: &Learner, missing: Option<f64>, features: usize) -> Built<Intake> {
    let mut intake = Intake { names: learner.feature_names.clone(), ..Intake::default() };
    for (feature, column) in learner.model().cats.enc.iter().enumerate().filter(|(_, column)| !column.values.is_empty())
    {
        let values = category_names(column).filter(|_| feature < features);
        let values = values.ok_or(format!("the stored categories of feature {feature} are damaged"))?;
        intake.categories.insert(feature, Categories { values: values.into(), unseen: Unseen::Refused });
    }
    intake.pipeline = missing.map(|marker| {
        let stages = vec![RecipeStage::RoundToF32, RecipeStage::MissingIf((marker as f32).into())];
        let recipes = (0..features).map(|column| Recipe { column, stages: stages.clone() });
        Pipeline { columns: features, features: recipes.collect() }
    });
    Ok(intake)
}

fn category_names(column: &CategoryColumn) -> Option<Vec<String>> {
    let Some(offsets) = &column.offsets else { return Some(column.values.iter().map(i64::to_string).collect()) };
    let bytes: Vec<u8> = column.values.iter().map(|&byte| byte as u8).collect();
    offsets.windows(2).map(|ends| Some(String::from_utf8_lossy(bytes.get(ends[0]..ends[1])?).into_owned())).collect()
}
