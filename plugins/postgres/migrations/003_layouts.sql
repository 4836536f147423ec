-- +goose Up

-- The JSON of a subscription's place on a broker, or null for the usual one.
ALTER TABLE millrace_subscriptions ADD COLUMN layout text NOT NULL DEFAULT 'null';
