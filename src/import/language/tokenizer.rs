//! Turns prompts into tokens, with or without the model's chat template, and tokens back into text.

use std::path::{Path, PathBuf};

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind};
use serde_json::{Map, Value, json};

use super::json::Fields;
use crate::error::{Built, Error, Result};
use crate::{limits, text};

/// The instructions that a chat template may run for one prompt, so that an endless one is refused.
const TEMPLATE_FUEL: u64 = 10_000_000;
const SPECIAL_TOKENS: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];

pub struct Tokenizer {
    /// The files that decide the tokens.
    pub files: Vec<PathBuf>,
    inner: tokenizers::Tokenizer,
    chat: Option<Chat>,
}

/// A chat template, and the special tokens that it may name.
struct Chat {
    templates: Environment<'static>,
    special_tokens: Map<String, Value>,
}

impl Tokenizer {
    pub fn read(folder: &Path, is_chat: bool) -> Result<Self> {
        let path = folder.join("tokenizer.json");
        if !path.exists() {
            let advice = "save_pretrained() of the model's tokenizer writes it";
            return Err(Error::file(folder, format!("the folder has no tokenizer.json; {advice}")));
        }
        let unreadable = |cause| Error::file(&path, format!("this is no tokenizer: {cause}"));
        let json = text::decode(&path, &limits::read_file(&path)?)?;
        let mut inner = tokenizers::Tokenizer::from_bytes(json).map_err(unreadable)?;
        // A saved tokenizer keeps the padding and the truncation of its last call.
        inner.with_padding(None).with_truncation(None).map_err(unreadable)?;
        let mut files = vec![path];
        let chat = is_chat.then(|| Chat::read(folder, &mut files)).transpose()?;
        Ok(Self { files, inner, chat })
    }

    pub fn encode(&self, prompt: &str) -> Built<Vec<u32>> {
        let rendered = self.chat.as_ref().map(|chat| chat.render(prompt)).transpose()?;
        // A chat template writes its own special tokens.
        let encoded = self.inner.encode_fast(rendered.as_deref().unwrap_or(prompt), rendered.is_none());
        Ok(encoded.map_err(|cause| format!("the tokenizer refuses it: {cause}"))?.get_ids().to_vec())
    }

    /// The text of `tokens`, without the special ones.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        let unreadable = |cause| Error::file(&self.files[0], format!("it cannot decode the model's tokens: {cause}"));
        self.inner.decode(tokens, true).map_err(unreadable)
    }
}

impl Chat {
    /// Reads the template from where transformers looks for it, and adds the files that it reads to `files`.
    fn read(folder: &Path, files: &mut Vec<PathBuf>) -> Result<Self> {
        let [config, tokens] = ["tokenizer_config.json", "special_tokens_map.json"].map(|name| folder.join(name));
        let both = [Fields::read_if_there(&config)?, Fields::read_if_there(&tokens)?];
        files.extend(both.iter().flatten().map(|fields| fields.path.clone()));
        let own_file = folder.join("chat_template.jinja");
        let (path, template) = match both[0].as_ref().and_then(|fields| fields.raw("chat_template")) {
            _ if own_file.exists() => (files.push_mut(own_file.clone()).clone(), Some(text::read(&own_file)?)),
            Some(Value::Array(named)) => {
                let default = named.iter().find(|entry| entry["name"] == "default");
                (config, default.and_then(|entry| entry["template"].as_str()).map(String::from))
            }
            template => (config, template.and_then(Value::as_str).map(String::from)),
        };
        let missing = "--chat needs a chat template, and this folder has none; leave it out, or take a chat model";
        let templates = environment(template.ok_or_else(|| Error::file(folder, missing))?);
        let special = |name: &str| {
            let token = both.iter().flatten().find_map(|fields| fields.raw(name))?;
            Some((name.to_owned(), token.get("content").unwrap_or(token).clone()))
        };
        Ok(Self {
            templates: templates.map_err(|cause| Error::file(path, format!("its chat template is wrong: {cause}")))?,
            special_tokens: SPECIAL_TOKENS.into_iter().filter_map(special).collect(),
        })
    }

    /// The text of a chat in which the user has said `prompt`, up to where the model answers.
    fn render(&self, prompt: &str) -> Built<String> {
        let mut context = self.special_tokens.clone();
        context.insert("messages".into(), json!([{"role": "user", "content": prompt}]));
        context.insert("add_generation_prompt".into(), true.into());
        context.extend(["tools", "documents"].map(|name| (name.to_owned(), Value::Null)));
        let rendered = self.templates.get_template("chat").and_then(|template| template.render(Serde(&context)));
        rendered.map_err(|cause| format!("the chat template fails on it: {cause}"))
    }
}

/// Jinja as transformers sets it up, but without `strftime_now`: a campaign must not depend on the day.
fn environment(template: String) -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_fuel(Some(TEMPLATE_FUEL));
    environment.add_function("raise_exception", |message: String| -> Result<String, minijinja::Error> {
        Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    environment.add_template_owned("chat", template)?;
    Ok(environment)
}
