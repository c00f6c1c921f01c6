/** Shell completion. The scripts ask the program, so they never go out of date. */
import { Argument, type Command } from "commander";
import type { Declare } from "../invocation.ts";
import { suggesterOf, type Typing } from "../suggestions.ts";

const SCRIPTS: Readonly<Record<string, string>> = {
  bash: `_trimtab() {
  local IFS=$'\\n'
  COMPREPLY=($(trimtab __complete "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | grep -v '^:'))
  [[ \${COMPREPLY[0]-} != *[/=] ]] || compopt -o nospace 2>/dev/null
}
complete -o default -F _trimtab trimtab`,
  zsh: `_trimtab() {
  local -a found=(\${(f)"$(trimtab __complete "\${(@)words[2,CURRENT]}" 2>/dev/null | grep -v '^:')"})
  if (( $#found )); then compadd -S '' -- \${(M)found:#*[/=]}; compadd -- \${found:#*[/=]}; else _files; fi
}
compdef _trimtab trimtab`,
  fish: `complete -c trimtab -a '(trimtab __complete (commandline -opc)[2..] (commandline -ct | string collect -a) 2>/dev/null | string match -v ":*")'`,
};

/** bash hands over `--namespace=shop` as three words. */
function rejoined(words: readonly string[]): string[] {
  return words.join("\0").replaceAll("\0=\0", "=").split("\0");
}

function typingOf(command: Command, words: readonly string[], typed: string): Typing | undefined {
  try {
    const { operands } = command
      .exitOverride()
      .configureOutput({ outputError: () => undefined })
      .parseOptions(rejoined(words));
    return { typed, earlier: operands.filter(Boolean), options: command.opts() };
  } catch {
    return undefined;
  }
}

/** What can stand in place of the last word. The final line is a directive in the form that kubectl expects of a plugin. */
export async function completions(program: Command, words: readonly string[]): Promise<string[]> {
  const [typed = "", previous] = words.toReversed();
  let [command, rest] = [program, [] as string[]];
  for (const word of words.slice(0, -1)) {
    const next = command.commands.find((each) => each.name() === word);
    [command, rest] = next ? [next, []] : [command, [...rest, word]];
  }
  const suggest = suggesterOf(command);
  const help = command.createHelp();
  const option = command.options.find(
    ({ short, long, required }) => required && [short, long].includes(previous ?? ""),
  );
  const [argument] = command.registeredArguments;
  let all = [...help.visibleCommands(command).map((each) => each.name()), ...(argument?.argChoices ?? [])];
  // Such as `--dry-run=server`, of which bash replaces only what follows the sign.
  const flag = previous === "=" ? `${words.at(-3)}=` : undefined;
  const spellings = help.visibleOptions(command).flatMap(({ long }) => long ?? []);
  if (option) all = option.argChoices ?? [];
  else if (flag) all = spellings.filter((each) => each.startsWith(flag)).map((each) => each.slice(flag.length));
  else if (typed.startsWith("-")) all = spellings;
  else if (suggest) {
    const typing = typingOf(command, rest, typed);
    all = typing ? await suggest(typing) : [];
  } else if (argument?.name().startsWith("KIND/")) {
    const { TARGETS } = await import("#inspect/why/why");
    all = [...new Set(TARGETS.map(({ kind }) => `${kind.resource.kind.toLowerCase()}/`))];
  }
  const found = all.filter((candidate) => candidate.startsWith(typed));
  return [...found, /[/=]$/.test(found[0] ?? "") ? ":6" : found.length > 0 ? ":4" : ":0"];
}

export const declare: Declare = (command, { out }) => {
  command
    .addArgument(new Argument("<shell>").choices(Object.keys(SCRIPTS)))
    .addHelpText("after", '\nExamples:\n  eval "$(trimtab completion bash)"\n  trimtab completion fish | source')
    .action((shell: string) => void out.write(`${SCRIPTS[shell]}\n`));
};
