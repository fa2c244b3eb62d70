//! Makes clap's command-line flags from a struct of settings.

use std::ffi::OsString;
use std::marker::PhantomData;
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use crate::error::Result;
use crate::settings::{Form, Group, JobSettings, Key, Settings};

/// The flags that were given for the settings `G`.
pub struct Flags<G>(Settings, PhantomData<G>);

impl<G: Group> Flags<G> {
    pub fn settings(&self) -> Result<G> {
        self.0.typed("", &[])
    }
}

impl<S: JobSettings> Flags<S> {
    /// The settings in the `campaign` file, if there is one, overridden by these flags.
    pub fn over(&self, campaign: Option<PathBuf>) -> Settings {
        let mut settings = self.0.clone();
        settings.file = campaign;
        settings
    }
}

impl<G: Group> clap::Args for Flags<G> {
    fn augment_args(command: Command) -> Command {
        let keys = G::keys();
        if !command.get_arguments().any(|arg| arg.get_id() == "campaign") {
            return command.args(keys.iter().map(|key| flag(key).required(key.is_required)));
        }
        // A campaign file may supply the required flags, so the usage line shows them as required but clap does not
        // enforce it.
        let required: String = keys.iter().filter(|key| key.is_required).map(|key| format!(" {key}")).collect();
        let usage = format!("bitstorm {} [OPTIONS]{required} [CAMPAIGN]", command.get_name());
        command.override_usage(usage).args(keys.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<G: Group> clap::FromArgMatches for Flags<G> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let typed =
            G::keys().into_iter().filter(|key| matches.value_source(&key.name) == Some(ValueSource::CommandLine));
        let set = |settings: Settings, key: Key| {
            let values: Vec<_> = matches.get_raw(&key.name).into_iter().flatten().collect();
            settings.set(&key.name, values.join(&OsString::from(",")))
        };
        Ok(Self(typed.fold(Settings::NONE, set), PhantomData))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

fn flag(key: &Key) -> Arg {
    let flag = Arg::new(&key.name).long(&key.name).help(&key.help).help_heading(key.heading);
    let with_value =
        flag.clone().value_name(key.value_name).default_value(key.default).allow_hyphen_values(key.is_signed);
    let choice = |(name, help): &(String, Option<&'static str>)| {
        PossibleValue::new(name).help(help.map(|help| help.trim().trim_end_matches('.')))
    };
    match key.form {
        Form::Switch => flag.action(ArgAction::SetTrue),
        Form::Path => with_value.value_parser(value_parser!(PathBuf)),
        Form::List | Form::Protections => with_value.action(ArgAction::Append),
        Form::One if key.choices.is_empty() => with_value,
        Form::One => {
            with_value.value_parser(PossibleValuesParser::new(key.choices.iter().map(choice))).ignore_case(true)
        }
    }
}
