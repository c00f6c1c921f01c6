/** Where a forecast is cut off, unless another limit is given. */
export const MOST_WAVES = 500;
