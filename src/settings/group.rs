//! The macro `settings!`, which declares a struct of settings.

use serde_json::{Map, Value};

use super::given::Given;
use super::key::Key;
use crate::error::Result;

/// A struct that `settings!` has declared.
pub trait Group: Sized {
    fn keys() -> Vec<Key>;

    fn fill(given: &[Given]) -> Result<Self>;

    /// The settings as journals and summaries hold them, by the names of the fields.
    fn record(&self) -> Map<String, Value>;
}

/// Declares a struct of settings: in brackets the groups that it includes, and then its own fields under their headings
/// in `--help`. A field's doc comment is its help, and what follows `=` is one of the kinds in `field.rs`.
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        $name:ident [$($part:ident: $group:ty),*]
        $($heading:literal { $($(#[doc = $help:literal])+ $field:ident: $type:ty = $kind:expr,)* })*
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug)]
        #[allow(rustdoc::broken_intra_doc_links)]
        pub struct $name {
            $(pub $part: $group,)*
            $($($(#[doc = $help])+ pub $field: $type,)*)*
        }

        const _: () = {
            use $crate::settings::{field::Field, given::Given, group::Group, key::Key, recorded::Recorded};

            impl $name {
                $($(fn $field() -> Field<$type> {
                    Field::<$type>::declared($kind, stringify!($field), $heading, concat!($($help),+))
                })*)*
            }

            impl Group for $name {
                fn keys() -> Vec<Key> {
                    [$(<$group>::keys(),)* vec![$($(Self::$field().key,)*)*]].concat()
                }

                fn fill(given: &[Given]) -> $crate::Result<Self> {
                    Ok(Self { $($part: <$group>::fill(given)?,)* $($($field: Self::$field().take(given)?,)*)* })
                }

                fn record(&self) -> serde_json::Map<String, serde_json::Value> {
                    let own = [$($((stringify!($field), Self::$field().record(&self.$field)),)*)*];
                    let own = own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
                    std::iter::empty()$(.chain(self.$part.record()))*.chain(own).collect()
                }
            }

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                    self.record().serialize(out)
                }
            }

            impl<'de> serde::Deserialize<'de> for $name {
                fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                    Self::fill(&Recorded::deserialize(from)?.given(&Self::keys())).map_err(serde::de::Error::custom)
                }
            }
        };
    };
}
