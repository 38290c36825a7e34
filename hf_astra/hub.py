"""Upload a model to the Hugging Face Hub."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from huggingface_hub import HfApi
from huggingface_hub.errors import HfHubHTTPError, LocalTokenNotFoundError

from .errors import InputError
from .export import write_public

if TYPE_CHECKING:
    from .training.trainer import WeakSupervisionTrainer


def push(
    trainer: "WeakSupervisionTrainer",
    commit_message: str,
    token: str | None = None,
    revision: str | None = None,
    **_: Any,
) -> Any:
    """Upload the student, its tokenizer, its card and the teacher, and return the commit.

    They are written afresh to an empty folder, so nothing else in `output_dir` can go up. A new repository is private
    unless `hub_private_repo=False`; one that is already public needs that, or `hub_allow_public`. The rules and their
    word lists go up only with `hub_share_rules`.
    """
    args = trainer.args
    api, revision = HfApi(token=token or args.hub_token), revision or args.hub_revision
    private = args.hub_private_repo is not False
    try:
        name = args.hub_model_id or Path(args.output_dir).resolve().name
        repo_id = api.create_repo(name, private=private, exist_ok=True).repo_id
        if private and not args.hub_allow_public and not api.model_info(repo_id).private:
            raise InputError(f"{repo_id} is already public. To publish the model there, set hub_allow_public.")
        if revision and not revision.startswith("refs/pr/"):
            api.create_branch(repo_id, branch=revision, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            write_public(trainer, Path(folder), with_rules=args.hub_share_rules)
            return api.upload_folder(
                repo_id=repo_id,
                folder_path=folder,
                commit_message=commit_message,
                revision=revision,
                delete_patterns="teacher/*",  # an earlier push's rules do not belong to this teacher
            )
    except (HfHubHTTPError, LocalTokenNotFoundError) as error:
        raise InputError(f"The Hub refused the upload: {' '.join(str(error).split())}") from error
