mod model;
mod results;
mod scale;
mod simulation;
