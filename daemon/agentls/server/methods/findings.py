"""A review by an agent, and its findings."""

from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.sessions.reviews import requests
from agentls.sessions.reviews.findings import placed
from agentls.sessions.reviews.watch import watch
from agentls.workspace.workspace import workspace_path
from agentls_protocol import findings, methods
from agentls_protocol.errors import AgentlsError
from agentls_protocol.sessions import Admitted, PromptParams, StartReviewParams


@handles(methods.REVIEW_START)
async def start(client: Client, params: StartReviewParams) -> Admitted:
    request = findings.ReviewRequest(target=params.target, base=params.base, instructions=params.instructions)
    prompt = PromptParams(session_id=params.session_id, text=requests.as_command(request), limits=params.limits)
    return Admitted(id=await requests.start(client.sessions, prompt, request, client.sender_of(params)))


@handles(methods.REVIEW_GET)
async def get(client: Client, params: findings.GetReviewParams) -> findings.LatestReview:
    if params.session_id is not None and params.workspace is None:
        review = client.store.review(params.session_id)
    elif params.workspace is not None and params.session_id is None:
        review = client.store.latest_review(workspace_path(params.workspace, must_exist=False))
    else:
        raise AgentlsError("rpc.invalid-params", "Give either `sessionId` or `workspace`.")
    return findings.LatestReview(review=review and await placed(client.services, review, client.id))


@handles(methods.REVIEW_WATCH)
async def watch_review(client: Client, params: findings.WatchReviewParams) -> None:
    folder = workspace_path(params.workspace, must_exist=False)

    def tell(review: findings.Review | None) -> None:
        client.connection.notify(
            methods.REVIEW_CHANGED.name, findings.ReviewChanged(workspace=params.workspace, review=review)
        )

    client.start_watch(f"review {params.workspace}", lambda: watch(client.services, folder, client.id, tell))


@handles(methods.FINDING_FIX)
async def fix(client: Client, params: findings.FixParams) -> Admitted:
    return Admitted(id=await requests.fix(client.sessions, params, client.sender_of(params)))


@handles(methods.FINDING_DISMISS)
async def dismiss(client: Client, params: findings.FindingsParams) -> None:
    await requests.dismiss(client.sessions, params, client.sender)
