import { Component, type ReactNode } from "react";
import { Placeholder } from "./states.tsx";

interface Caught {
  readonly message?: string;
}

/** A fault in one view leaves the header, and so the other views, within reach. */
export class Boundary extends Component<{ readonly children: ReactNode }, Caught> {
  override state: Caught = {};

  static getDerivedStateFromError(error: unknown): Caught {
    return { message: String(error) };
  }

  override render(): ReactNode {
    if (this.state.message === undefined) return this.props.children;
    return (
      <Placeholder icon="alert" heading="This view could not be drawn" level="h1">
        <p>That is a bug in Trimtab. Nothing in the cluster is affected.</p>
        <p>
          <code>{this.state.message}</code>
        </p>
        <button type="button" onClick={() => this.setState({ message: undefined })}>
          Try again
        </button>
      </Placeholder>
    );
  }
}
