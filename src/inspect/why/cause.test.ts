import { expect, test } from "vitest";
import { grouped } from "./cause.ts";

const cause = (object, reason = "Pulling") => ({ object, reason, message: "", because: [] });

test("further objects are counted once each, apart from the first one's further causes", () => {
  expect(grouped([cause("a"), cause("a")])).toEqual([{ ...cause("a"), alike: 1 }]);
  expect(grouped([cause("a"), cause("b"), cause("b"), cause("c"), cause("a", "Paused")])).toEqual([
    { ...cause("a"), others: 2 },
    cause("a", "Paused"),
  ]);
});
