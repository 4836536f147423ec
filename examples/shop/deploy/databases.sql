-- A database for each service. PostgreSQL's image runs this once, on an empty volume.
CREATE DATABASE orders;
CREATE DATABASE inventory;
CREATE DATABASE email;
CREATE DATABASE sales;
CREATE DATABASE fulfilment;
