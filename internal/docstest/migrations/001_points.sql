-- +goose Up
CREATE TABLE points (email TEXT NOT NULL, n INTEGER NOT NULL);
