// Zooming and panning: which part of the picture the board shows.

import { clamp } from "./geometry.js";

// A margin around the picture lets a drag begin outside it, for an object at its edge.
const MARGIN = 18;
const MOST_ZOOM = 16;

export class Viewport {
  zoom = 1;
  #board = [1, 1];

  // `size` is the picture's width and height, and `centre` is its point in the middle of the board.
  constructor(size, onChange) {
    Object.assign(this, { size, onChange, centre: size.map((side) => side / 2) });
  }

  // The board's pixels for each of the picture's.
  get scale() {
    return this.zoom * Math.min(...this.size.map((side, axis) => Math.max(this.#board[axis] - 2 * MARGIN, 1) / side));
  }

  toBoard(point) {
    return point.map((value, axis) => this.#board[axis] / 2 + (value - this.centre[axis]) * this.scale);
  }

  toPicture(place) {
    return place.map((value, axis) => this.centre[axis] + (value - this.#board[axis] / 2) / this.scale);
  }

  resize(board) {
    this.#board = board;
    this.panBy([0, 0]);
  }

  // `offset` is in the board's pixels. The picture cannot be pushed out of sight.
  panBy(offset) {
    this.centre = this.size.map((side, axis) => {
      const half = Math.min((this.#board[axis] / 2 - MARGIN) / this.scale, side / 2);
      return clamp(this.centre[axis] - offset[axis] / this.scale, half, side - half);
    });
    this.onChange();
  }

  // What is at the board's `place` stays there.
  zoomBy(factor, place = this.toBoard(this.centre)) {
    const point = this.toPicture(place);
    this.zoom = clamp(this.zoom * factor, 1, MOST_ZOOM);
    this.panBy(this.toBoard(point).map((value, axis) => place[axis] - value));
  }

  // Pan no further than it takes to bring a point into view.
  reveal(point) {
    this.panBy(this.toBoard(point).map((value, axis) => clamp(value, this.#board[axis] / 8, (7 * this.#board[axis]) / 8) - value));
  }
}
