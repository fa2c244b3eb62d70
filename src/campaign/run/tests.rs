//! Campaigns on engines that fail.
